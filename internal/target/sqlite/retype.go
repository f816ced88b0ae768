package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/target"
)

var _ target.Retyper = (*Target)(nil)

// Retype rebuilds the tables that have numbers in TEXT columns, in one transaction.
func (t *Target) Retype(ctx context.Context, tables []target.Table) error {
	conn, err := t.pool.Conn(ctx)
	if err != nil {
		return err
	}
	// Discarding the connection rolls back a failure, and keeps its settings out of the pool.
	defer func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }()

	// With foreign keys on, dropping a table would delete the rows that refer to it.
	if _, err := conn.ExecContext(ctx, "PRAGMA foreign_keys = off; BEGIN IMMEDIATE"); err != nil {
		return err
	}
	for _, table := range tables {
		if err := rebuild(ctx, conn, table); err != nil {
			return fmt.Errorf("giving table %s numeric columns: %w", table.Name, err)
		}
	}
	_, err = conn.ExecContext(ctx, "COMMIT")
	return err
}

// rebuild edits the table's own definition, so that it keeps the columns, indexes and triggers that its owner has added.
func rebuild(ctx context.Context, conn *sql.Conn, table target.Table) error {
	name, err := parseName(table.Name)
	if err != nil {
		return err
	}
	definitions, err := queryTexts(ctx, conn, `SELECT sql FROM sqlite_schema
		WHERE tbl_name = ? COLLATE NOCASE AND sql IS NOT NULL ORDER BY type <> 'table', rowid`, name)
	if err != nil || len(definitions) == 0 {
		return err
	}
	create, retyped := retypeColumns(definitions[0], table)
	if len(retyped) == 0 {
		return nil
	}
	columns, err := queryTexts(ctx, conn, "SELECT name FROM pragma_table_info(?) ORDER BY cid", name)
	if err != nil {
		return err
	}
	values := make([]string, len(columns))
	for i, column := range columns {
		values[i] = quote(column)
		if slices.Contains(retyped, column) {
			values[i] = fmt.Sprintf("iif(CAST(CAST(%[1]s AS INTEGER) AS TEXT) = %[1]s, CAST(%[1]s AS INTEGER), %[1]s)", quote(column))
		}
	}
	statements := []string{
		"CREATE TABLE tidings_retyped AS SELECT * FROM " + quote(name),
		"DROP TABLE " + quote(name),
		create,
		"INSERT INTO " + quote(name) + " SELECT " + strings.Join(values, ", ") + " FROM tidings_retyped",
		"DROP TABLE tidings_retyped",
	}
	for _, statement := range append(statements, definitions[1:]...) {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// retypeColumns changes the lines of a definition that are exactly as Create wrote them. A key that may have a
// fraction stays text, since SQLite might convert it to another float than the one that later writes look for.
func retypeColumns(definition string, table target.Table) (changed string, retyped []string) {
	if !strings.HasPrefix(definition, "CREATE TABLE `") {
		return definition, nil
	}
	for _, c := range table.Columns {
		typ := typeFor(c)
		if typ == "TEXT" || c.Kind != wire.BigInt && slices.Contains(table.Key, c.Name) {
			continue
		}
		start := "\n    " + quote(c.Name) + " "
		for _, end := range []string{",", " NOT NULL,"} {
			if strings.Contains(definition, start+"TEXT"+end) {
				definition = strings.Replace(definition, start+"TEXT"+end, start+typ+end, 1)
				retyped = append(retyped, c.Name)
			}
		}
	}
	return definition, retyped
}

func queryTexts(ctx context.Context, conn *sql.Conn, query, table string) (texts []string, err error) {
	var text string
	err = sqlrows.ForEach(ctx, conn, query, []any{table}, []any{&text}, func() { texts = append(texts, text) })
	return texts, err
}
