package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// cachedTable is a cached table description. It is valid while the file's schema has this version.
type cachedTable struct {
	*sqltarget.Table
	version int
}

var tableName = regexp.MustCompile(`^(?:(?i:main)\.)?([\w$\x{80}-\x{10FFFF}]+|"(?:[^"\x00]|"")+"|` + "`(?:[^`\\x00]|``)+`" + `)$`)

func parseName(sqlName string) (string, error) {
	m := tableName.FindStringSubmatch(sqlName)
	if m == nil {
		return "", target.NameError(fmt.Sprintf(
			"%q is not a table's name in SQLite, which has no schemas; put double quotes around a name that needs them", sqlName))
	}
	if delimiter := m[1][:1]; delimiter == `"` || delimiter == "`" {
		return strings.ReplaceAll(m[1][1:len(m[1])-1], delimiter+delimiter, delimiter), nil
	}
	return m[1], nil
}

func (d *dialect) Table(ctx context.Context, conn *sql.Conn, sqlName string) (*sqltarget.Table, error) {
	var version int
	if err := conn.QueryRowContext(ctx, "PRAGMA schema_version").Scan(&version); err != nil {
		return nil, err
	}
	d.mu.Lock()
	known, ok := d.tables[sqlName]
	d.mu.Unlock()
	if ok && known.version == version {
		return known.Table, nil
	}
	name, err := parseName(sqlName)
	if err != nil {
		return nil, err
	}
	c := catalog{conn: conn, name: name, table: &sqltarget.Table{Engine: "sqlite"}}
	const query = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name = ? COLLATE NOCASE"
	if err := c.query(ctx, query, func() { c.table.Name = quote(name) }, &name); err != nil {
		return nil, err
	}
	if c.table.Name == "" {
		return nil, fmt.Errorf("table %s: %w", sqlName, target.ErrNoTable)
	}
	for _, read := range []func(context.Context) error{c.columns, c.marks, c.indexes, c.foreignKeys} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	d.mu.Lock()
	d.tables[sqlName] = cachedTable{Table: c.table, version: version}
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
	return sqlrows.ForEach(ctx, c.conn, query, []any{c.name}, fields, each)
}

func (c catalog) columns(ctx context.Context) error {
	var (
		column    wire.Column
		noDefault bool
	)
	err := c.query(ctx, "SELECT name, type, NOT `notnull` AND pk = 0, dflt_value IS NULL FROM pragma_table_info(?) ORDER BY cid", func() {
		limited := limits(column)
		limited.Required = !column.Nullable && noDefault
		c.table.Columns = append(c.table.Columns, limited)
	}, &column.Name, &column.Type, &column.Nullable, &noDefault)
	if err != nil {
		return err
	}
	err = c.query(ctx, "SELECT name FROM pragma_table_xinfo(?) WHERE hidden IN (2, 3) ORDER BY cid", func() {
		c.table.Generated = append(c.table.Generated, column.Name)
	}, &column.Name)
	if err != nil {
		return err
	}
	var key []string
	err = c.query(ctx, "SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk", func() {
		key = append(key, column.Name)
	}, &column.Name)
	c.table.AddUnique(key, true, true)
	return err
}

func (c catalog) marks(ctx context.Context) error {
	text, err := readDefinition(ctx, c.conn, c.name)
	for _, column := range c.table.Columns {
		item, _ := text.column(column.Name)
		column.Mark = sqltarget.MarkedIdentity(item.blanks)
	}
	return err
}

func (c catalog) indexes(ctx context.Context) error {
	var (
		columns                        []string
		name                           string
		folded, primary, whole, isLast bool
	)
	rowID := len(c.table.Key) == 1 // a single key column is the rowid, unless it has an index of its own
	err := c.query(ctx, `SELECT coalesce(x.name, ''), upper(x.coll) <> 'BINARY', i.origin = 'pk', NOT i.partial,
			x.seqno = max(x.seqno) OVER (PARTITION BY i.name)
		FROM pragma_index_list(?) i, pragma_index_xinfo(i.name) x WHERE i."unique" AND x.key ORDER BY i.name, x.seqno`, func() {
		if column := c.table.Column(name); column != nil && folded {
			column.Folded = true
		}
		columns = append(columns, name)
		if isLast {
			c.table.AddUnique(columns, primary, whole)
			columns = nil
			rowID = rowID && !primary
		}
	}, &name, &folded, &primary, &whole, &isLast)
	if rowID {
		key := c.table.Column(c.table.Key[0])
		key.Required = false
		key.AutoIncrement = true
	}
	return err
}

func (c catalog) foreignKeys(ctx context.Context) error {
	var (
		first            bool
		from, parent, to string
	)
	err := c.query(ctx, `SELECT f.seq = 0, f."from", p.name, coalesce(`+referredColumn+`, '') FROM pragma_foreign_key_list(?) f
		JOIN sqlite_schema p ON p.type = 'table' AND p.name = f."table" COLLATE NOCASE ORDER BY f.id, f.seq`, func() {
		c.table.AddReference(first, from, quote(parent), to)
	}, &first, &from, &parent, &to)
	if err != nil || !c.table.HasNullableUnique() {
		return err
	}
	return c.query(ctx, `SELECT coalesce(`+referredColumn+`, '') FROM sqlite_schema s, pragma_foreign_key_list(s.name) f
		WHERE s.type = 'table' AND f."table" = ? COLLATE NOCASE`, func() {
		if column := c.table.Column(to); column != nil {
			column.Referenced = true
		}
	}, &to)
}
