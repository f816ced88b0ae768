package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// table is one of the user's tables as it is now.
type table struct {
	mysqldb.Table
	columns []mysqldb.Column
}

// resolve parses a table's name. Its database defaults to the source's.
func (s *Source) resolve(sqlName string) (mysqldb.Table, error) {
	name, err := mysqldb.ParseTable(sqlName)
	if err != nil {
		return name, source.Broken("%s", err)
	}
	name.Database = cmp.Or(name.Database, s.database)
	return name, nil
}

func (s *Source) table(ctx context.Context, q mysqldb.Querier, sqlName string) (*table, error) {
	name, err := s.resolve(sqlName)
	if err != nil {
		return nil, err
	}
	columns, err := mysqldb.Describe(ctx, q, name)
	if err != nil {
		return nil, err
	}
	if len(columns) == 0 {
		return nil, source.Broken("table %s does not exist, or this user may not read it; correct the name, or grant SELECT on it", sqlName)
	}
	return &table{Table: name, columns: columns}, nil
}

// column ignores case, as MySQL does.
func (t *table) column(name string) (mysqldb.Column, bool) {
	i := slices.IndexFunc(t.columns, func(c mysqldb.Column) bool { return strings.EqualFold(c.Name, name) })
	if i < 0 {
		return mysqldb.Column{}, false
	}
	return t.columns[i], true
}

// pick returns the columns that a setting names.
func (t *table) pick(setting string, names []string) ([]mysqldb.Column, error) {
	columns := make([]mysqldb.Column, len(names))
	for i, name := range names {
		c, ok := t.column(name)
		if !ok {
			return nil, source.Broken("%q needs column %q in table %s, which has none; "+
				"correct the table or the definition, and run tidings apply", setting, name, t.Name)
		}
		columns[i] = c
	}
	return columns, nil
}

// where returns the condition that selects this table in a view of information_schema.
func (t *table) where() string {
	return fmt.Sprintf("table_schema = %s AND table_name = %s", mysqldb.Literal(t.Database), mysqldb.Literal(t.Name))
}

// primaryKey leaves out the end of a row's period, which MariaDB adds to the key of a system-versioned
// table and changes before a delete's trigger fires.
func (t *table) primaryKey(ctx context.Context, q mysqldb.Querier) ([]string, error) {
	return queryStrings(ctx, q, fmt.Sprintf(`SELECT column_name FROM information_schema.statistics WHERE %[1]s AND index_name = 'PRIMARY'
		/*M! AND column_name NOT IN (
			SELECT column_name FROM information_schema.columns WHERE %[1]s AND generation_expression = 'ROW END') */
		ORDER BY seq_in_index`, t.where()))
}

// queryStrings returns the values of a query that has one column.
func queryStrings(ctx context.Context, q mysqldb.Querier, query string) (values []string, err error) {
	var text string
	err = forEachRow(ctx, q, query, []any{&text}, func() error {
		values = append(values, text)
		return nil
	})
	return values, err
}

func wireColumns(columns []mysqldb.Column) []wire.Column {
	plain := make([]wire.Column, len(columns))
	for i, c := range columns {
		plain[i] = c.Column
	}
	return plain
}

// joinEach formats each item and joins the results.
func joinEach[T any](items []T, separator string, format func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(item)
	}
	return strings.Join(parts, separator)
}

func quoted(c mysqldb.Column) string { return mysqldb.Quote(c.Name) }

// constant is like literal, but in the column's own character set, so that comparing it with the column cannot fail.
func constant(c mysqldb.Column, text string) string {
	value := literal(c.Column, text)
	charset, _, _ := strings.Cut(c.Collation, "_")
	if charset != "" && charset != "utf8mb4" && strings.HasPrefix(value, "_") {
		return fmt.Sprintf("CONVERT(%s USING %s) COLLATE %s", value, charset, c.Collation)
	}
	return value
}

// keyConditions returns conditions that together select the rows with these keys. Each IN list stays below the length at which
// MariaDB turns it into a subquery, which it would not push down into a query with GROUP BY. Keys of several parts are
// joined with OR, which the server tests one by one on every row, so those chunks are smaller.
func keyConditions(columns []mysqldb.Column, keys []wire.Key) (conditions []string) {
	if len(columns) == 1 {
		for chunk := range slices.Chunk(keys, 900) {
			values := joinEach(chunk, ",", func(k wire.Key) string { return constant(columns[0], k[0]) })
			conditions = append(conditions, quoted(columns[0])+" IN ("+values+")")
		}
		return conditions
	}
	for chunk := range slices.Chunk(keys, 100) {
		conditions = append(conditions, joinEach(chunk, " OR ", func(k wire.Key) string {
			parts := make([]string, len(columns))
			for i, c := range columns {
				parts[i] = quoted(c) + " = " + constant(c, k[i])
			}
			return strings.Join(parts, " AND ")
		}))
	}
	return conditions
}

// selectKeys returns these columns of the rows that the rest of a statement, from FROM on, finds.
func selectKeys(ctx context.Context, q mysqldb.Querier, columns []mysqldb.Column, rest string) (keys []wire.Key, err error) {
	cells, destinations := newCells(wireColumns(columns))
	selected := joinEach(columns, ", ", func(c mysqldb.Column) string { return exact(c.Column, quoted(c)) })
	err = forEachRow(ctx, q, "SELECT "+selected+" "+rest, destinations, func() error {
		key := make(wire.Key, len(cells))
		for i := range cells {
			key[i] = string(cells[i].text)
		}
		keys = append(keys, key)
		return nil
	})
	return keys, err
}
