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

// resolve gives a table's name its database.
func (s *Source) resolve(spelled string) (mysqldb.Table, error) {
	name, err := mysqldb.ParseTable(spelled)
	if err != nil {
		return name, source.Broken("%s", err)
	}
	name.Database = cmp.Or(name.Database, s.database)
	return name, nil
}

func (s *Source) table(ctx context.Context, q mysqldb.Querier, spelled string) (*table, error) {
	name, err := s.resolve(spelled)
	if err != nil {
		return nil, err
	}
	columns, err := mysqldb.Describe(ctx, q, name)
	if err == nil && len(columns) == 0 {
		err = source.Broken("table %s does not exist, or this user may not read it; correct the name, or grant SELECT on it", spelled)
	}
	return &table{name, columns}, err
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
		var ok bool
		if columns[i], ok = t.column(name); !ok {
			return nil, source.Broken("%q needs column %q in table %s, which has none; mend the table or the definition, and run tidings apply", setting, name, t.Name)
		}
	}
	return columns, nil
}

// where selects the table's rows in most of information_schema.
func (t *table) where() string {
	return fmt.Sprintf("table_schema = %s AND table_name = %s", mysqldb.Literal(t.Database), mysqldb.Literal(t.Name))
}

// primaryKey leaves out the end of a row's period, which MariaDB adds to the key of a system-versioned
// table and changes before a delete's trigger fires.
func (t *table) primaryKey(ctx context.Context, q mysqldb.Querier) ([]string, error) {
	return texts(ctx, q, fmt.Sprintf(`SELECT column_name FROM information_schema.statistics WHERE %[1]s AND index_name = 'PRIMARY'
		/*M! AND column_name NOT IN (SELECT column_name FROM information_schema.columns WHERE %[1]s AND generation_expression = 'ROW END') */
		ORDER BY seq_in_index`, t.where()))
}

// texts returns the one column of a query.
func texts(ctx context.Context, q mysqldb.Querier, query string) (list []string, err error) {
	var text string
	err = each(ctx, q, query, []any{&text}, func() error { list = append(list, text); return nil })
	return list, err
}

func wireColumns(columns []mysqldb.Column) []wire.Column {
	plain := make([]wire.Column, len(columns))
	for i, c := range columns {
		plain[i] = c.Column
	}
	return plain
}

// list joins what spell makes of each item.
func list[T any](items []T, separator string, spell func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = spell(item)
	}
	return strings.Join(parts, separator)
}

func quoted(c mysqldb.Column) string { return mysqldb.Quote(c.Name) }

// constant is literal in the column's own character set, so that comparing the two cannot fail.
func constant(c mysqldb.Column, text string) string {
	value := literal(c.Column, text)
	if charset, _, _ := strings.Cut(c.Collation, "_"); charset != "" && charset != "utf8mb4" && strings.HasPrefix(value, "_") {
		return fmt.Sprintf("CONVERT(%s USING %s) COLLATE %s", value, charset, c.Collation)
	}
	return value
}

// matching returns conditions that between them select the rows with these keys. Each stays below
// the length at which MariaDB makes a subquery of a list, which it would not push into a query that
// groups. Alternatives are tried one by one on every row, so there are fewer of those.
func matching(columns []mysqldb.Column, keys []wire.Key) (conditions []string) {
	if len(columns) == 1 {
		for chunk := range slices.Chunk(keys, 900) {
			conditions = append(conditions, quoted(columns[0])+" IN ("+list(chunk, ",", func(k wire.Key) string { return constant(columns[0], k[0]) })+")")
		}
		return conditions
	}
	for chunk := range slices.Chunk(keys, 100) {
		conditions = append(conditions, list(chunk, " OR ", func(k wire.Key) string {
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
	cells, places := newCells(wireColumns(columns))
	selected := list(columns, ", ", func(c mysqldb.Column) string { return exact(c.Column, quoted(c)) })
	err = each(ctx, q, "SELECT "+selected+" "+rest, places, func() error {
		key := make(wire.Key, len(cells))
		for i := range cells {
			key[i] = string(cells[i].text)
		}
		keys = append(keys, key)
		return nil
	})
	return keys, err
}
