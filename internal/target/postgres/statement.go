package postgres

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// In every statement, t is the table and v the given rows: their number n, and values c0, c1, ...

// params returns one text array for each column.
func params(s sqltarget.RowSet) [][]byte {
	arrays := make([][]byte, len(s.Columns))
	for i := range arrays {
		arrays[i] = pgdb.Array(pgtype.TextOID, s.Rows, func(row []wire.Value) (string, bool) { return row[i].Text, row[i].Valid })
	}
	return arrays
}

// givenRows returns the subquery that turns the params into rows. In a select list, unnest streams; in FROM it would fill a buffer.
func givenRows(s sqltarget.RowSet) string { return givenRowsAfter(s, 0) }

// givenRowsAfter is givenRows in a statement that has this many earlier params.
func givenRowsAfter(s sqltarget.RowSet, earlier int) string {
	return fmt.Sprintf("(SELECT n, %s FROM (SELECT generate_series(1, %d) AS n, %s) texts)",
		joinColumns(s.Columns, ", ", func(i int, c *sqltarget.Column) string {
			return fmt.Sprintf("%s AS c%d", cast(fmt.Sprintf("c%d", i), c), i)
		}),
		len(s.Rows),
		joinColumns(s.Columns, ", ", func(i int, _ *sqltarget.Column) string {
			return fmt.Sprintf("unnest($%d::text[]) AS c%d", earlier+i+1, i)
		}))
}

// modifier matches outside the quotes of a type's name. Its group is what follows, as in "time(3) with time zone".
var modifier = regexp.MustCompile(`\([^"]*\)([^"]*)$| (?:year|month|day|hour|minute|second)[^"]*$`)

// unmodified returns a type without its limits. A cast to a limited type would cut silently, while
// storing in a limited column complains.
func unmodified(typ string) string {
	element, isArray := strings.CutSuffix(typ, "[]")
	element = modifier.ReplaceAllString(element, "$1")
	switch element {
	case "character":
		element = "bpchar"
	case "bit":
		element = `"bit"`
	}
	if isArray {
		return element + "[]"
	}
	return element
}

func cast(text string, c *sqltarget.Column) string {
	if c.Kind == wire.Bytes {
		return "decode(" + text + ", 'base64')"
	}
	return text + "::" + unmodified(c.Type)
}

// sameKey is a condition that only an index lookup for each given row can serve. A plain equality
// would let a planner that believes the table empty scan it once, or once for every row. Only the
// index's first column is written as "= ANY", because a planner may leave a later such column out of the lookup.
func sameKey(s sqltarget.RowSet) string {
	first := s.Columns[0].Name
	for _, key := range append([][]string{s.Table.Key}, s.Table.Unique...) {
		if s.KeyedBy(key) {
			first = key[0]
			break
		}
	}
	return joinColumns(s.Columns[:s.KeyLen], " AND ", func(i int, c *sqltarget.Column) string {
		stored := "t." + quote(c.Name)
		wanted := fmt.Sprintf("v.c%d", i)
		same := stored + " = " + wanted
		if c.Name == first && c.Kind != wire.Array {
			same = stored + " = ANY (ARRAY[" + wanted + "])"
		}
		// A key that is equal to the server but has another text belongs to another record.
		if opaque(c.Column) {
			same += fmt.Sprintf(` AND %s::text COLLATE "C" = %s::%s::text`, stored, wanted, c.Type)
		} else if c.Folded {
			same += " AND NOT (" + unequal(stored, wanted, c) + ")"
		}
		return same
	})
}

// writeStatement returns the statement that writes a row set. An upsert updates first and inserts the rest. ON
// CONFLICT would check an existing row as if it were new, spend sequence values on it, and not work
// with a deferrable key. A WITH query hides a table of its name, hence the prefix.
func writeStatement(s sqltarget.RowSet) string {
	table := s.Table.Name
	key := sameKey(s)
	if s.Action == target.Delete {
		return fmt.Sprintf("DELETE FROM %s t USING %s v WHERE %s", table, givenRows(s), key)
	}
	var sets []string
	for i, c := range s.Columns {
		if i >= s.KeyLen && !c.Immutable {
			sets = append(sets, fmt.Sprintf("%s = v.c%d", quote(c.Name), i))
		}
	}
	update := "SELECT v.n FROM tidings_given v WHERE false"
	if len(sets) > 0 {
		update = fmt.Sprintf("UPDATE %s t SET %s FROM tidings_given v WHERE %s", table, strings.Join(sets, ", "), key)
	}
	if s.Action == target.Update {
		return fmt.Sprintf("WITH tidings_given AS %s %s", givenRows(s), update)
	}
	if len(sets) > 0 {
		update += " RETURNING v.n"
	}
	// A full join cannot be a nested loop. NOT EXISTS keeps out the rows whose update a trigger skipped.
	return fmt.Sprintf(`WITH tidings_given AS MATERIALIZED %s, tidings_updated AS MATERIALIZED (%s)
		INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s
		FROM (SELECT v.* FROM tidings_given v FULL JOIN tidings_updated u ON u.n = v.n WHERE u.n IS NULL OFFSET 0) v
		WHERE NOT EXISTS (SELECT FROM %[3]s t WHERE %[6]s OFFSET 0)`,
		givenRows(s), update, table,
		joinColumns(s.Columns, ", ", func(_ int, c *sqltarget.Column) string { return quote(c.Name) }),
		joinColumns(s.Columns, ", ", func(i int, _ *sqltarget.Column) string { return fmt.Sprintf("v.c%d", i) }), key)
}

// lossCheck returns a query that fails if a write would not store a value of column i as it is,
// and the reason. The query is "" for the many columns that need none.
func lossCheck(s sqltarget.RowSet, i int) (query, reason string) {
	const fail = "SELECT ('row ' || v.n)::int FROM "
	switch c := s.Columns[i]; {
	case c.Immutable && i >= s.KeyLen:
		return fmt.Sprintf(fail+"%s v, %s t WHERE %s AND t.%s <> v.c%d", givenRows(s), s.Table.Name, sameKey(s), quote(c.Name), i),
			"a column that is GENERATED ALWAYS AS IDENTITY cannot change"
	case (c.Kind == wire.Array || c.Kind == wire.Other) && modifier.MatchString(c.Type):
		return fmt.Sprintf(fail+"%s v WHERE %s", givenRows(s), unequal(fmt.Sprintf("v.c%d", i), fmt.Sprintf("v.c%d::%s", i, c.Type), c)),
			c.Type + " would round or cut the value"
	}
	return "", ""
}

// unequal compares by the type's equality where that means the same value, and otherwise by text:
// json and point have no equality, and those of intervals, boxes and collations are too generous.
func unequal(a, b string, c *sqltarget.Column) string {
	kind := c.Kind
	if kind == wire.Array {
		kind = c.Element
		a += "::" + unmodified(c.Type) // An array of a domain compares with no other.
	}
	if kind == wire.Text || kind == wire.Other || kind == wire.JSON && !strings.HasPrefix(c.Type, "jsonb") {
		if strings.HasPrefix(c.Type, "character(") && c.Kind == wire.Array {
			a, b = a+"::text[]", b+"::text[]" // which drops the padding
		}
		return fmt.Sprintf(`%s::text COLLATE "C" IS DISTINCT FROM %s::text`, a, b)
	}
	return a + " IS DISTINCT FROM " + b
}

// compareQuery returns a query for each found row's number, the positions of the columns that differ, and
// its key.
func compareQuery(s sqltarget.RowSet) string {
	differs := joinColumns(s.Columns[s.KeyLen:], "", func(i int, c *sqltarget.Column) string {
		i += s.KeyLen
		return fmt.Sprintf(", CASE WHEN %s THEN %d END", unequal("t."+quote(c.Name), fmt.Sprintf("v.c%d", i), c), i)
	})
	return fmt.Sprintf(`SELECT v.n, found.* FROM %s v,
		LATERAL (SELECT array_to_string(ARRAY[NULL::int%s], ' '), %s FROM %s t WHERE %s OFFSET 0) found`,
		givenRows(s), differs,
		joinColumns(s.Columns[:s.KeyLen], ", ", func(_ int, c *sqltarget.Column) string { return "t." + quote(c.Name) }),
		s.Table.Name, sameKey(s))
}
