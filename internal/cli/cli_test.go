package cli

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
)

func TestEveryCommandHasAnExample(t *testing.T) {
	t.Parallel()
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		assert.Contains(t, cmd.Example, cmd.CommandPath())
		for _, child := range cmd.Commands() {
			check(child)
		}
	}
	check(new(app).root())
}
