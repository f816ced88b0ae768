package sqlite

import (
	"context"
	"database/sql"
	"regexp"

	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/db/tabledef"
	"github.com/tidings/tidings/internal/target"
)

var _ target.Promoter = (*Target)(nil)

var autoIncrement = regexp.MustCompile(`(?i)\bAUTOINCREMENT\b`)

// Definition implements target.Promoter. It leaves out defaults and foreign keys, which cannot be added to a table.
func (t *Target) Definition(ctx context.Context, sqlName string) (tabledef.Table, error) {
	name, err := parseName(sqlName)
	if err != nil {
		return tabledef.Table{}, err
	}
	table := tabledef.Table{Engine: "sqlite"}
	err = t.WithConn(ctx, func(conn *sql.Conn) error {
		var statement string
		const query = "SELECT name, sql FROM sqlite_schema WHERE type IN ('table', 'view') AND name = ? COLLATE NOCASE"
		if err := conn.QueryRowContext(ctx, query, name).Scan(&table.BareName, &statement); err != nil {
			return err
		}
		table.Name = quote(table.BareName)
		if err := readDefinedColumns(ctx, conn, &table, autoIncrement.MatchString(statement)); err != nil {
			return err
		}
		return readDefinedIndexes(ctx, conn, &table)
	})
	return table, err
}

func readDefinedColumns(ctx context.Context, conn *sql.Conn, table *tabledef.Table, counts bool) error {
	var (
		column  tabledef.Column
		inKey   bool
		primary = tabledef.Index{Unique: true, Plain: true}
	)
	err := sqlrows.ForEach(ctx, conn, `SELECT name, type, "notnull", pk > 0 FROM pragma_table_info(?) ORDER BY pk, cid`,
		[]any{table.BareName}, []any{&column.Name, &column.Type, &column.NotNull, &inKey}, func() {
			column.Counter = nil
			if inKey && counts {
				column.Counter = &tabledef.Counter{Step: 1}
			}
			if inKey {
				primary.Columns = append(primary.Columns, column.Name)
			}
			table.Columns = append(table.Columns, column)
		})
	table.Indexes = append(table.Indexes, primary)
	return err
}

func readDefinedIndexes(ctx context.Context, conn *sql.Conn, table *tabledef.Table) error {
	var (
		name, column    string
		unique, partial bool
	)
	return sqlrows.ForEach(ctx, conn, `
		SELECT i.name, i."unique", i.partial, coalesce(c.name, '') FROM pragma_index_list(?) i, pragma_index_info(i.name) c
		ORDER BY i.name, c.seqno`, []any{table.BareName}, []any{&name, &unique, &partial, &column}, func() {
		if table.Indexes[len(table.Indexes)-1].Name != name {
			table.Indexes = append(table.Indexes, tabledef.Index{Name: name, Unique: unique, Plain: !partial})
		}
		index := &table.Indexes[len(table.Indexes)-1]
		index.Columns = append(index.Columns, column)
	})
}

// Advance implements target.Promoter. SQLite itself keeps AUTOINCREMENT past the column's values.
func (t *Target) Advance(ctx context.Context, table tabledef.Table, _ tabledef.Column, past *tabledef.Counter) error {
	if past == nil {
		return nil
	}
	return t.WithConn(ctx, func(conn *sql.Conn) error {
		const insert = "INSERT INTO sqlite_sequence SELECT ?1, 0 WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = ?1)"
		if _, err := conn.ExecContext(ctx, insert, table.BareName); err != nil {
			return err
		}
		_, err := conn.ExecContext(ctx, "UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?", past.Last, table.BareName)
		return err
	})
}

// AlterColumn returns nothing: SQLite would have to make the table anew.
func (*Target) AlterColumn(tabledef.Table, tabledef.Column) []string { return nil }

// AddForeignKey returns nothing, for the same reason.
func (*Target) AddForeignKey(tabledef.Table, tabledef.ForeignKey) []string { return nil }

// AddIndex implements target.Promoter.
func (*Target) AddIndex(table tabledef.Table, index tabledef.Index) []string {
	return []string{index.Create(table.Name, quote)}
}
