package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// Tables lists the tables of the URL's database.
func (s *Source) Tables(ctx context.Context) (tables []source.Table, err error) {
	const query = `SELECT name, MAX(has_key) FROM (
			SELECT CAST(table_name AS BINARY) AS name, 0 AS has_key, 1 AS listed FROM information_schema.tables
			WHERE table_schema = DATABASE() AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') AND LEFT(table_name, 8) <> 'tidings_'
			UNION ALL
			SELECT CAST(table_name AS BINARY), 1, 0 FROM information_schema.statistics
			WHERE table_schema = DATABASE() AND index_name = 'PRIMARY' AND seq_in_index = 1
		) AS facts GROUP BY name HAVING MAX(listed) = 1 ORDER BY name`
	t := source.Table{Schema: s.database}
	err = forEachRow(ctx, s.db, query, []any{&t.Name, &t.HasKey}, func() error {
		parsed, err := mysqldb.ParseTable(t.Name)
		if err != nil || parsed.Name != t.Name {
			t.Name = mysqldb.Quote(t.Name)
		}
		tables = append(tables, t)
		return nil
	})
	return tables, err
}

// Describe implements source.Installer. It has the server compile every statement that the entity will need.
func (s *Source) Describe(ctx context.Context, def config.Entity) (source.Entity, error) {
	if def.Events {
		return source.NewEventEntity(def, "mysql"), nil
	}
	t, rows, size, err := s.capturable(ctx, def.Table)
	if err != nil {
		return source.Entity{}, err
	}
	primaryKey, err := t.primaryKey(ctx, s.db)
	if err != nil {
		return source.Entity{}, err
	}
	key := def.Key
	if len(key) == 0 {
		key = primaryKey
	}
	available, err := t.available(ctx, s.db, def, key)
	if err != nil {
		return source.Entity{}, err
	}
	e, err := source.NewEntity(def, "mysql", available, primaryKey)
	if err != nil {
		return e, err
	}
	e.Rows = rows
	e.Bytes = size
	inTable := func(name string) bool {
		_, ok := t.column(name)
		return ok
	}
	if err := e.PlaceKey(inTable); err != nil {
		return e, err
	}
	if err := probe(ctx, s.db, e, t); err != nil {
		return e, err
	}
	for _, w := range def.Watch {
		if err := s.describeWatch(ctx, e, w); err != nil {
			return e, err
		}
	}
	return e, newTriggerSet(s, []source.Entity{e}).addTables(ctx, e)
}

// capturable returns a table and its estimated size. It refuses one whose writes cannot commit together with the work table's.
func (s *Source) capturable(ctx context.Context, sqlName string) (t *table, rows, size int64, err error) {
	t, err = s.table(ctx, s.db, sqlName)
	if err != nil {
		return nil, 0, 0, err
	}
	var engine sql.NullString
	query := "SELECT engine, COALESCE(table_rows, 0), COALESCE(data_length, 0) FROM information_schema.tables WHERE " + t.where()
	if err := s.db.QueryRowContext(ctx, query).Scan(&engine, &rows, &size); err != nil {
		return nil, 0, 0, err
	}
	switch {
	case t.Database == s.database && slices.Contains(ownTables, t.Name):
		err = source.Broken("table %s belongs to tidings; name one of the application's", sqlName)
	case !engine.Valid:
		err = source.Broken(`%s is a view, which can have no trigger; name its main table, and select from the view in "query"`, sqlName)
	case engine.String != "InnoDB":
		err = source.Broken("table %s uses the %s engine, whose writes do not commit together with their changes; "+
			"run ALTER TABLE %s ENGINE = InnoDB", sqlName, engine.String, t)
	}
	return t, rows, size, err
}

// describeWatch checks that a watch's query compiles and returns as many columns as the key has.
func (s *Source) describeWatch(ctx context.Context, e source.Entity, w config.Watch) error {
	t, _, _, err := s.capturable(ctx, w.Table)
	if err != nil {
		return err
	}
	if _, err := t.watched(w); err != nil {
		return err
	}
	width := len(w.Key)
	if w.Keys != "" {
		columns, err := resultColumns(ctx, s.db, derived(source.MySQL.Replace(w.Keys, func(string) string { return "NULL" })))
		if err != nil {
			return fmt.Errorf("watch %s: %w", w.Table, err)
		}
		width = len(columns)
	}
	if width != len(e.Schema.Key) {
		return source.Broken("watch %s gives %d columns, but the key has %d; give one for each of %s",
			w.Table, width, len(e.Schema.Key), strings.Join(e.Schema.Key, ", "))
	}
	return nil
}

// watched returns the columns whose values a watch needs of a changed row.
func (t *table) watched(w config.Watch) ([]mysqldb.Column, error) {
	if w.Keys == "" {
		return t.pick("watch", w.Key)
	}
	return t.pick("watch", source.MySQL.Parameters(w.Keys))
}

// derived turns a user's query, which may end in a semicolon or a comment, into a derived table.
func derived(query string) string {
	return "(" + strings.TrimRight(query, "; \t\r\n") + "\n) AS tidings_query"
}

// from returns an entity's table or query, for a FROM clause.
func (t *table) from(def config.Entity) string {
	if def.Query == "" {
		return t.String()
	}
	return derived(def.Query)
}

// probe has the server compile the entity's query. In a transaction, its metadata locks also keep the tables from being altered.
func probe(ctx context.Context, q mysqldb.Querier, e source.Entity, t *table) error {
	selected := joinEach(e.Selected, ", ", func(c wire.Column) string { return mysqldb.Quote(c.Name) })
	return classifyError(forEachRow(ctx, q, "SELECT "+selected+" FROM "+t.from(e.Entity)+" LIMIT 0", nil, nil))
}

// available returns the columns that a definition can publish. A query's key columns are the
// table's, unless it computes them.
func (t *table) available(ctx context.Context, q mysqldb.Querier, def config.Entity, key []string) ([]wire.Column, error) {
	if def.Query == "" {
		return wireColumns(t.columns), nil
	}
	columns, err := resultColumns(ctx, q, derived(def.Query))
	for i, c := range columns {
		if !slices.Contains(key, c.Name) {
			continue
		}
		own, ok := t.column(c.Name)
		if !ok {
			columns[i].Nullable = false
			continue
		}
		if kindFamily(own.Kind) != kindFamily(c.Kind) {
			return nil, source.Broken("key column %q is %s in the query but %s in table %s; select it unchanged",
				c.Name, c.Type, own.Type, t.Name)
		}
		columns[i].Kind = own.Kind
		columns[i].Type = own.Type
		columns[i].Nullable = own.Nullable
	}
	return columns, err
}

// kindFamily merges the kinds that a result's metadata cannot tell apart.
func kindFamily(kind wire.Kind) wire.Kind {
	switch kind {
	case wire.BigInt:
		return wire.Int
	case wire.UUID, wire.JSON, wire.Other:
		return wire.Text
	}
	return kind
}

func resultColumns(ctx context.Context, q mysqldb.Querier, from string) ([]wire.Column, error) {
	rows, err := q.QueryContext(ctx, "SELECT * FROM "+from+" LIMIT 0")
	if err != nil {
		return nil, classifyError(err)
	}
	defer func() { _ = rows.Close() }()
	types, err := rows.ColumnTypes()
	columns := make([]wire.Column, len(types))
	for i, described := range types {
		typ := resultType(described)
		columns[i] = wire.Column{Name: described.Name(), Kind: mysqldb.KindOf(typ), Type: typ, Nullable: true}
	}
	return columns, err
}

// resultType returns a type wide enough for every value of a result's column, since the driver does not report lengths.
func resultType(c *sql.ColumnType) string {
	name := strings.ToLower(c.DatabaseTypeName())
	precision, scale, _ := c.DecimalSize()
	signed, unsigned := strings.CutPrefix(name, "unsigned ")
	switch {
	case unsigned:
		return signed + " unsigned"
	case name == "decimal":
		return fmt.Sprintf("decimal(%d,%d)", min(precision, 65), scale)
	case name == "bit":
		return "bit(64)"
	case (name == "time" || name == "datetime" || name == "timestamp") && scale > 0:
		return fmt.Sprintf("%s(%d)", name, min(scale, 6))
	case name == "null", mysqldb.KindOf(name) == wire.Text:
		return "longtext"
	case name != "geometry" && mysqldb.KindOf(name) == wire.Bytes:
		return "longblob"
	}
	return name
}
