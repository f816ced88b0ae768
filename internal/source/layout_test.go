package source

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// parseLayout reads words of the form NAME:TYPE, or NAME:NUMBER for a table with an id.
func parseLayout(table, text string) Layout {
	layout := Layout{Table: table}
	for word := range strings.FieldsSeq(text) {
		name, detail, _ := strings.Cut(word, ":")
		column := LayoutColumn{Name: name, Type: detail}
		if table != "" {
			column = LayoutColumn{Name: name, Number: int(detail[0] - '0')}
		}
		layout.Columns = append(layout.Columns, column)
	}
	return layout
}

func TestMatchFindsEachColumnsOrigin(t *testing.T) {
	// An origin is a name or "+" for none, then "~" for a guess, and then "?" with the other possible origin.
	for name, c := range map[string]struct{ table, newTable, before, after, origins string }{
		"numbers: a swap":          {"1", "1", "a:1 b:2", "b:1 a:2", "a b"},
		"numbers: a chain":         {"1", "1", "a:1 b:2", "b:1 c:2", "a b"},
		"numbers: drop and add":    {"1", "1", "a:1 b:2", "a:1 b:3", "a +"},
		"numbers: another table":   {"1", "2", "a:1 b:2", "b:1 c:2", "b +"},
		"numbers: a restored dump": {"1", "1", "a:1 b:3 c:4", "a:1 b:2 c:3", "a b c"},
		"a rename":                 {"", "", "a:i b:t c:i", "a:i x:t c:i", "a b c"},
		"a rename at the end":      {"", "", "a:i b:t", "a:i x:t y:t", "a b~ +"},
		"another type":             {"", "", "a:i b:t", "a:i x:i", "a +"},
		"a drop":                   {"", "", "a:i b:t c:t", "a:i c:t", "a c"},
		"an insertion":             {"", "", "a:t b:t", "x:t a:t b:t", "+?a a b"},
		"a swap of one type":       {"", "", "a:t b:t", "b:t a:t", "b?a a?b"},
		"a swap of two types":      {"", "", "a:i b:t", "b:i a:t", "a?b b?a"},
		"a chain":                  {"", "", "a:t b:t", "b:t c:t", "b?a +?b"},
		"drop and add":             {"", "", "a:i b:t c:i", "a:i c:i b:d", "a c +"},
	} {
		before := parseLayout(c.table, c.before)
		var origins []string
		for _, m := range before.Match(parseLayout(c.newTable, c.after)) {
			origin := "+"
			if m.Was >= 0 {
				origin = before.Columns[m.Was].Name
			}
			if m.Guess {
				origin += "~"
			}
			if m.Maybe >= 0 {
				origin += "?" + before.Columns[m.Maybe].Name
			}
			origins = append(origins, origin)
		}
		assert.Equal(t, c.origins, strings.Join(origins, " "), name)
	}
}
