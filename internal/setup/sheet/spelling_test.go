package sheet_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/sheet"
)

func TestTwoSpellingsOfATableAreRefused(t *testing.T) {
	t.Parallel()
	beside := func(table string) error {
		return sheet.CheckSpelling([]config.Rule{{Entity: "student", Table: "roster"}, {Entity: "student", Table: table}})
	}
	for _, table := range []string{"ROSTER", " roster ", "roster.", "ｒｏｓｔｅｒ"} {
		assert.ErrorContains(t, beside(table), "use one spelling", table)
	}
	for _, table := range []string{"roster", `"Roster"`, "contact"} {
		assert.NoError(t, beside(table), table)
	}
}
