package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// described is a table as it was in this version of the file's schema.
type described struct {
	*sqltarget.Table
	version int
}

var tableName = regexp.MustCompile(`^(?:(?i:main)\.)?([\w$\x{80}-\x{10FFFF}]+|"(?:[^"\x00]|"")+"|` + "`(?:[^`\\x00]|``)+`" + `)$`)

func parseName(spelled string) (string, error) {
	m := tableName.FindStringSubmatch(spelled)
	if m == nil {
		return "", target.NameError(fmt.Sprintf("%q is not a table's name in SQLite, which has no schemas; put double quotes around a name that needs them", spelled))
	}
	if mark := m[1][:1]; mark == `"` || mark == "`" {
		return strings.ReplaceAll(m[1][1:len(m[1])-1], mark+mark, mark), nil
	}
	return m[1], nil
}

func (d *dialect) Table(ctx context.Context, conn *sql.Conn, spelled string) (*sqltarget.Table, error) {
	var version int
	if err := conn.QueryRowContext(ctx, "PRAGMA schema_version").Scan(&version); err != nil {
		return nil, err
	}
	d.mu.Lock()
	known, ok := d.tables[spelled]
	d.mu.Unlock()
	if ok && known.version == version {
		return known.Table, nil
	}
	name, err := parseName(spelled)
	if err != nil {
		return nil, err
	}
	c := catalog{conn, name, &sqltarget.Table{Engine: "sqlite"}}
	if err := c.query(ctx, "SELECT name FROM sqlite_schema WHERE type = 'table' AND name = ? COLLATE NOCASE",
		func() { c.table.Name = quote(name) }, &name); err != nil {
		return nil, err
	}
	if c.table.Name == "" {
		return nil, fmt.Errorf("table %s: %w", spelled, target.ErrNoTable)
	}
	for _, read := range []func(context.Context) error{c.columns, c.indexes, c.foreignKeys} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	d.mu.Lock()
	d.tables[spelled] = described{c.table, version}
	d.mu.Unlock()
	return c.table, nil
}

// catalog reads the schema of one table.
type catalog struct {
	conn  *sql.Conn
	name  string
	table *sqltarget.Table
}

func (c catalog) query(ctx context.Context, query string, each func(), fields ...any) error {
	return sqltarget.Query(ctx, c.conn, query, []any{c.name}, fields, each)
}

func (c catalog) columns(ctx context.Context) error {
	var (
		column    wire.Column
		noDefault bool
	)
	if err := c.query(ctx, "SELECT name, type, NOT `notnull` AND pk = 0, dflt_value IS NULL FROM pragma_table_info(?) ORDER BY cid", func() {
		limited := limits(column)
		limited.Required = !column.Nullable && noDefault
		c.table.Columns = append(c.table.Columns, limited)
	}, &column.Name, &column.Type, &column.Nullable, &noDefault); err != nil {
		return err
	}
	var key []string
	err := c.query(ctx, "SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk", func() { key = append(key, column.Name) }, &column.Name)
	c.table.AddUnique(key, true, true)
	return err
}

func (c catalog) indexes(ctx context.Context) error {
	var (
		columns                        []string
		name                           string
		folded, primary, whole, isLast bool
	)
	rowID := len(c.table.Key) == 1 // unless the key has an index of its own
	err := c.query(ctx, `SELECT coalesce(x.name, ''), upper(x.coll) <> 'BINARY', i.origin = 'pk', NOT i.partial,
			x.seqno = max(x.seqno) OVER (PARTITION BY i.name)
		FROM pragma_index_list(?) i, pragma_index_xinfo(i.name) x WHERE i."unique" AND x.key ORDER BY i.name, x.seqno`, func() {
		if column := c.table.Column(name); column != nil && folded {
			column.Folded = true
		}
		if columns = append(columns, name); isLast {
			c.table.AddUnique(columns, primary, whole)
			columns, rowID = nil, rowID && !primary
		}
	}, &name, &folded, &primary, &whole, &isLast)
	if rowID {
		key := c.table.Column(c.table.Key[0])
		key.Required, key.Counter = false, true
	}
	return err
}

func (c catalog) foreignKeys(ctx context.Context) error {
	// A reference that names no column is to the parent's primary key.
	const referred = `(SELECT name FROM pragma_table_info(f."table") WHERE name = f."to" COLLATE NOCASE OR f."to" IS NULL AND pk = f.seq + 1)`
	var (
		first            bool
		from, parent, to string
	)
	err := c.query(ctx, `SELECT f.seq = 0, f."from", p.name, coalesce(`+referred+`, '') FROM pragma_foreign_key_list(?) f
		JOIN sqlite_schema p ON p.type = 'table' AND p.name = f."table" COLLATE NOCASE ORDER BY f.id, f.seq`, func() {
		c.table.AddReference(first, from, quote(parent), to)
	}, &first, &from, &parent, &to)
	if err != nil || !c.table.MayVacateToNull() {
		return err
	}
	return c.query(ctx, `SELECT coalesce(`+referred+`, '') FROM sqlite_schema s, pragma_foreign_key_list(s.name) f
		WHERE s.type = 'table' AND f."table" = ? COLLATE NOCASE`, func() {
		if column := c.table.Column(to); column != nil {
			column.Referenced = true
		}
	}, &to)
}
