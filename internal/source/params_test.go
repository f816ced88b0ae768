package source

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

func TestReplaceFindsOnlyParameters(t *testing.T) {
	for _, c := range []struct {
		syntax      Syntax
		query, want string
	}{
		{Postgres, `a = :id AND b=:学号::text`, `a = <id> AND b=<学号>::text`},
		{Postgres, `':a''s :b' ":c" :"d ""e"""`, `':a''s :b' ":c" <d "e">`},
		{Postgres, `'\' :a E'\' :b' :e`, `'\' <a> E'\' :b' <e>`},
		{Postgres, "$$ :a $$ $x$ $$ :b $x$ -- :c\n:d /* /* :e */ :f */ :g", "$$ :a $$ $x$ $$ :b $x$ -- :c\n<d> /* /* :e */ :f */ <g>"},
		{Postgres, `a[1:n] = b[:i] AND:c`, `a[1:n] = b[<i>] AND<c>`},
		{MySQL, "'\\' :a' `:b` :`c d` # :e\n1--:f /* /* */ :g @x := 1", "'\\' :a' `:b` <c d> # :e\n1--<f> /* /* */ <g> @x := 1"},
	} {
		assert.Equal(t, c.want, c.syntax.Replace(c.query, func(name string) string { return "<" + name + ">" }))
	}
	assert.Equal(t, []string{"b", "a"}, Postgres.Parameters(":b + :a + :b"))
}

func TestReplaceKeepsAnyOtherText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		query := rapid.StringOf(rapid.RuneFrom([]rune("'\"`\\$:-/*#eE1[ \n"))).Draw(t, "query")
		for _, s := range []Syntax{Postgres, MySQL} {
			if len(s.Parameters(query)) == 0 {
				assert.Equal(t, query, s.Replace(query, nil))
			}
		}
	})
}
