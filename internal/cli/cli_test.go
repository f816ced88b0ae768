package cli

import (
	"io"
	"strings"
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

func TestAnAccountIsNotMadeWiderThanHubSuggests(t *testing.T) {
	t.Parallel()
	var stderr strings.Builder
	assert.Equal(t, exitUsage, Main(t.Context(), []string{"account", "add", "bo", "--admin", "--hub", "east"}, io.Discard, &stderr))
	assert.Contains(t, stderr.String(), "give add or set --task")
}
