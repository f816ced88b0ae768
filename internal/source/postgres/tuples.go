package postgres

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// tuples carries many rows of values into one statement, as an array of text for each column.
type tuples struct {
	columns []wire.Column
	arrays  [][]*string
}

func newTuples(columns []wire.Column) *tuples {
	return &tuples{columns: columns, arrays: make([][]*string, len(columns))}
}

func (t *tuples) len() int { return len(t.arrays[0]) }

// addKey leaves out a key that no record can have, and reports whether it was added.
func (t *tuples) addKey(key wire.Key) bool {
	if len(key) != len(t.columns) {
		return false
	}
	parts := make([]string, len(key))
	for i, c := range t.columns {
		part, err := pgdb.FromWire(c.Kind, key[i])
		if err != nil || strings.ContainsRune(part, 0) {
			return false
		}
		parts[i] = part
	}
	for i := range parts {
		t.arrays[i] = append(t.arrays[i], &parts[i])
	}
	return true
}

func (t *tuples) args() []any {
	args := make([]any, len(t.arrays))
	for i, array := range t.arrays {
		args[i] = array
	}
	return args
}

// from returns the tuples as a FROM item with the columns' names and types.
func (t *tuples) from(alias string) string {
	return fmt.Sprintf("(SELECT %s FROM %s) %s", joinEach(t.columns, ", ", func(n int, c wire.Column) string {
		return fmt.Sprintf("v%d::%s AS %s", n, castType(c), identifier(c.Name))
	}), t.unnest(), alias)
}

// unnest returns the tuples as a FROM item with the text columns v1, v2 and so on, and their row number as place.
func (t *tuples) unnest() string {
	return fmt.Sprintf("unnest(%s) WITH ORDINALITY u(%s, place)",
		joinEach(t.columns, ", ", func(n int, _ wire.Column) string { return fmt.Sprintf("$%d::text[]", n) }),
		joinEach(t.columns, ", ", func(n int, _ wire.Column) string { return fmt.Sprintf("v%d", n) }))
}

// dropUnreadable drops the tuples that the columns' types cannot hold, and reports whether there
// were any. They date from before a type or a key was changed, and match no row.
func (t *tuples) dropUnreadable(ctx context.Context, tx pgx.Tx) (bool, error) {
	kept, err := queryAll[struct{ Place int }](ctx, tx, "SELECT place FROM "+t.unnest()+" WHERE "+
		joinEach(t.columns, " AND ", func(n int, c wire.Column) string {
			return fmt.Sprintf("tidings.accepts(v%d, NULL::%s)", n, castType(c))
		})+" ORDER BY place", t.args()...)
	if err != nil || len(kept) == t.len() {
		return false, err
	}
	for i, array := range t.arrays {
		for to, from := range kept {
			array[to] = array[from.Place-1]
		}
		t.arrays[i] = array[:len(kept)]
	}
	return true, nil
}

var typeModifier = regexp.MustCompile(`\([-\d,]+\)`)

// castType returns a type that can store a column's values even after the column is widened. A cast to the published
// type would silently truncate or round them.
func castType(c wire.Column) string {
	if c.Kind == wire.Int {
		return "bigint"
	}
	if strings.Contains(c.Type, `"`) {
		return c.Type
	}
	name, isArray := strings.CutSuffix(typeModifier.ReplaceAllString(c.Type, ""), "[]")
	switch name { // these two would have a length of 1
	case "character":
		name = "bpchar"
	case "bit":
		name = `"bit"`
	}
	if isArray {
		name += "[]"
	}
	return name
}

func keyColumns(e source.Entity) []wire.Column {
	columns, _ := pick(e.Schema.Columns, e.Schema.Key)
	return columns
}

// pick returns the named columns that exist, and the first name that does not.
func pick(from []wire.Column, names []string) (columns []wire.Column, missing string) {
	for _, name := range names {
		if i := (wire.Schema{Columns: from}).Index(name); i >= 0 {
			columns = append(columns, from[i])
		} else if missing == "" {
			missing = name
		}
	}
	return columns, missing
}

// qualified returns the columns as "row.a, row.b".
func qualified(row string, columns []wire.Column) string {
	return joinEach(columns, ", ", func(_ int, c wire.Column) string { return row + "." + identifier(c.Name) })
}

// notNull returns the SQL condition that a row has a value in each column.
func notNull(row string, columns []wire.Column) string {
	return joinEach(columns, " AND ", func(_ int, c wire.Column) string { return row + "." + identifier(c.Name) + " IS NOT NULL" })
}
