package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

const (
	noSuchDatabase = 1049
	noSuchTable    = 1146
)

// cachedTable is a cached table description. It is valid while SHOW CREATE TABLE returns this definition.
type cachedTable struct {
	*sqltarget.Table
	definition string
}

var autoIncrementOption = regexp.MustCompile(` AUTO_INCREMENT=\d+`)

// Table takes one round trip when the table has not changed. It never trusts an older description,
// under which a column that has since been narrowed would round.
func (d *dialect) Table(ctx context.Context, conn *sql.Conn, sqlName string) (*sqltarget.Table, error) {
	known, err := d.cached(ctx, conn, sqlName)
	return known.Table, err
}

func (d *dialect) cached(ctx context.Context, conn *sql.Conn, sqlName string) (cachedTable, error) {
	name, err := mysqldb.ParseTable(sqlName)
	if err != nil {
		return cachedTable{}, target.NameError(err.Error())
	}
	definition, err := showCreate(ctx, conn, name)
	if code := mysqldb.Code(err); code == noSuchTable || code == noSuchDatabase {
		return cachedTable{}, fmt.Errorf("table %s: %w", sqlName, target.ErrNoTable)
	}
	if err != nil {
		return cachedTable{}, err
	}
	d.mu.Lock()
	known := d.tables[name]
	d.mu.Unlock()
	if known.definition == definition {
		return known, nil
	}
	table, err := describe(ctx, conn, name)
	if err != nil {
		return cachedTable{}, err
	}
	table.HasChecks = strings.Contains(definition, "CHECK (") || strings.Contains(definition, "GENERATED ALWAYS")
	known = cachedTable{Table: table, definition: definition}
	d.mu.Lock()
	d.tables[name] = known
	d.mu.Unlock()
	return known, nil
}

func showCreate(ctx context.Context, conn *sql.Conn, name mysqldb.Table) (string, error) {
	rows, err := conn.QueryContext(ctx, "SHOW CREATE TABLE "+name.String())
	if err != nil {
		return "", err
	}
	defer func() { _ = rows.Close() }()
	if columns, _ := rows.Columns(); len(columns) != 2 {
		return "", fmt.Errorf("%s is a view; name the table itself", name)
	}
	var definition string
	if rows.Next() {
		if err := rows.Scan(new(string), &definition); err != nil {
			return "", err
		}
	}
	return autoIncrementOption.ReplaceAllString(definition, ""), rows.Err()
}

// catalog reads information_schema about one table.
type catalog struct {
	conn           *sql.Conn
	current        string // the connection's database
	database, name string
	table          *sqltarget.Table
}

func (c catalog) query(ctx context.Context, query string, each func(), fields ...any) error {
	return sqlrows.ForEach(ctx, c.conn, query, []any{c.database, c.name}, fields, each)
}

// tableName returns a table's quoted name. It leaves out the connection's own database, so that a table has one name.
func (c catalog) tableName(database, name string) string {
	if database == c.current {
		database = ""
	}
	return mysqldb.Table{Database: database, Name: name}.String()
}

func describe(ctx context.Context, conn *sql.Conn, name mysqldb.Table) (*sqltarget.Table, error) {
	c := catalog{conn: conn, database: name.Database, name: name.Name}
	var s server
	row := conn.QueryRowContext(ctx, "SELECT DATABASE(), @@max_allowed_packet, "+isMariaDB)
	if err := row.Scan(&c.current, &s.packet, &s.mariaDB); err != nil {
		return nil, err
	}
	if c.database == "" {
		c.database = c.current
	}
	var engine, transactions string
	const query = `SELECT engine, (SELECT savepoints FROM information_schema.engines e WHERE e.engine = t.engine), table_name
		FROM information_schema.tables t WHERE table_schema = ? AND table_name = ?`
	if err := c.query(ctx, query, func() {}, &engine, &transactions, &c.name); err != nil {
		return nil, err
	}
	if transactions != "YES" {
		return nil, fmt.Errorf("table %s uses %s, which has no transactions; run ALTER TABLE %[1]s ENGINE = InnoDB", name, engine)
	}
	c.table = &sqltarget.Table{Name: c.tableName(c.database, c.name), Engine: "mysql"}
	if err := c.columns(ctx, s); err != nil {
		return nil, err
	}
	if err := c.indexes(ctx); err != nil {
		return nil, err
	}
	return c.table, c.foreignKeys(ctx)
}

func (c catalog) columns(ctx context.Context, s server) error {
	columns, err := mysqldb.Describe(ctx, c.conn, mysqldb.Table{Database: c.database, Name: c.name})
	if err != nil {
		return err
	}
	for _, column := range columns {
		if column.Generated {
			c.table.Generated = append(c.table.Generated, column.Name)
		} else {
			c.table.Columns = append(c.table.Columns, s.limits(column))
		}
	}
	var (
		name, comment            string
		noDefault, autoIncrement bool
	)
	return c.query(ctx, `SELECT column_name, column_default IS NULL, extra LIKE '%auto_increment%', column_comment
		FROM information_schema.columns WHERE table_schema = ? AND table_name = ?`, func() {
		if column := c.table.Column(name); column != nil {
			column.Mark = sqltarget.MarkedIdentity(comment)
			column.AutoIncrement = autoIncrement
			column.Required = !column.Nullable && noDefault && !autoIncrement
		}
	}, &name, &noDefault, &autoIncrement, &comment)
}

func (c catalog) indexes(ctx context.Context) error {
	type index struct {
		name    string
		columns []string
		prefix  bool
	}
	var (
		all []index
		row index
		col string
	)
	err := c.query(ctx, `SELECT index_name, COALESCE(column_name, ''), sub_part IS NOT NULL FROM information_schema.statistics
		WHERE table_schema = ? AND table_name = ? AND non_unique = 0 ORDER BY index_name, seq_in_index`, func() {
		if len(all) == 0 || all[len(all)-1].name != row.name {
			all = append(all, index{name: row.name})
		}
		last := &all[len(all)-1]
		last.columns = append(last.columns, col)
		last.prefix = last.prefix || row.prefix
	}, &row.name, &col, &row.prefix)
	c.table.UniqueIndexes = len(all)
	for _, i := range all {
		c.table.AddUnique(i.columns, i.name == "PRIMARY", true)
		for _, column := range c.table.Columns {
			// Under an index on a prefix, values that differ only later count as one.
			column.Folded = column.Folded || i.prefix && slices.Contains(i.columns, column.Name)
		}
	}
	return err
}

func (c catalog) foreignKeys(ctx context.Context) error {
	var (
		first                      bool
		from, database, parent, to string
	)
	err := c.query(ctx, `SELECT ordinal_position = 1, column_name, referenced_table_schema, referenced_table_name, referenced_column_name
		FROM information_schema.key_column_usage WHERE table_schema = ? AND table_name = ? AND referenced_table_name IS NOT NULL
		ORDER BY constraint_name, ordinal_position`, func() {
		c.table.AddReference(first, from, c.tableName(database, parent), to)
	}, &first, &from, &database, &parent, &to)
	// This query opens every table, so it runs only where its answer matters.
	if err != nil || !c.table.HasNullableUnique() {
		return err
	}
	return c.query(ctx, `SELECT referenced_column_name FROM information_schema.key_column_usage
		WHERE table_schema = ? AND referenced_table_name = ?`, func() {
		if column := c.table.Column(to); column != nil {
			column.Referenced = true
		}
	}, &to)
}
