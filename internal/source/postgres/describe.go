package postgres

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// primaryKey is an SQL expression for the primary key's columns of the pg_class row c.
const primaryKey = `ARRAY(SELECT attname::text FROM pg_constraint, unnest(conkey) WITH ORDINALITY k(number, place), pg_attribute
	WHERE conrelid = c.oid AND contype = 'p' AND attrelid = c.oid AND attnum = number ORDER BY place)`

// Tables implements source.Installer.
func (s *Source) Tables(ctx context.Context) ([]source.Table, error) {
	tables, err := queryAll[source.Table](ctx, s.pool, `
		SELECT c.oid::regclass::text, nspname::text, EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary),
			EXISTS (SELECT FROM pg_inherits JOIN pg_index ON indrelid = inhparent WHERE inhrelid = c.oid AND indisprimary)
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$|tidings$|tidings_)'
		AND relname !~ '^tidings_'
			AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
		ORDER BY nspname, relname`)
	return tables, s.wrapError(err)
}

// table is what the catalog says of a captured table.
type table struct {
	oid         uint32
	name        string // quoted, with its schema
	owner       string
	key         []string
	columns     []wire.Column
	virtual     []virtualColumn
	partitioned bool
	byRow       bool    // it needs row triggers: with partitions, inheritance or a subscription, statement triggers miss writes
	descendants []table // the local tables that inherit from it, at any depth; they do not inherit its triggers
}

// findTable returns a table with its descendants.
func findTable(ctx context.Context, tx pgx.Tx, sqlName string) (table, error) {
	t, err := findOneTable(ctx, tx, sqlName)
	if err != nil || t.partitioned {
		return t, err
	}
	descendants, err := queryAll[struct{ Name string }](ctx, tx, `
		WITH RECURSIVE descendant(oid) AS (
			SELECT inhrelid FROM pg_inherits WHERE inhparent = $1
			UNION SELECT inhrelid FROM pg_inherits JOIN descendant ON inhparent = oid)
		SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM descendant JOIN pg_class USING (oid)
		WHERE relkind = 'r' AND relpersistence <> 't' ORDER BY 1`, t.oid)
	if err != nil {
		return t, err
	}
	for _, row := range descendants {
		descendant, err := findOneTable(ctx, tx, row.Name)
		if err != nil {
			return t, err
		}
		t.descendants = append(t.descendants, descendant)
	}
	return t, nil
}

// withDescendants returns the tables that need a trigger for t to be captured.
func (t table) withDescendants() []table { return append([]table{t}, t.descendants...) }

func findOneTable(ctx context.Context, tx pgx.Tx, sqlName string) (table, error) {
	var (
		t        table
		ordinary bool
	)
	err := tx.QueryRow(ctx, `
		SELECT c.oid, format('%s.%I', relnamespace::regnamespace, relname), pg_get_userbyid(relowner), `+primaryKey+`,
			relkind = 'r' AND relnamespace::regnamespace::text <> 'tidings', relkind = 'p',
			relkind = 'p' OR EXISTS (SELECT FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent))
				OR EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = c.oid)
		FROM pg_class c WHERE c.oid = to_regclass($1) AND cardinality(parse_ident($1)) > 0`,
		sqlName).Scan(&t.oid, &t.name, &t.owner, &t.key, &ordinary, &t.partitioned, &t.byRow)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return t, source.Broken(`table %s does not exist; write it as in SQL, such as school.student or "Student"`, sqlName)
	case strings.HasPrefix(pgdb.Code(err), dataException):
		return t, source.Broken("%s is not the name of a table; put a name with unusual characters in double quotes", sqlName)
	case err != nil:
		return t, classifyError("finding table "+sqlName, err)
	case !ordinary && !t.partitioned:
		return t, source.Broken(`%s is not a table of the application's; name the table behind it, and read it in "query"`, sqlName)
	}
	t.columns, err = pgdb.Columns(ctx, tx, t.name)
	if err != nil {
		return t, err
	}
	t.virtual, err = virtualColumns(ctx, tx, t.oid)
	return t, err
}

// Describe implements source.Installer.
func (s *Source) Describe(ctx context.Context, def config.Entity) (e source.Entity, err error) {
	err = s.readTables(ctx, func(tx pgx.Tx) error {
		e, err = describe(ctx, tx, def)
		return err
	})
	return e, s.wrapError(err)
}

func describe(ctx context.Context, tx pgx.Tx, def config.Entity) (e source.Entity, err error) {
	if def.Events {
		return source.NewEventEntity(def, "postgres"), nil
	}
	t, err := findTable(ctx, tx, def.Table)
	if err != nil {
		return e, err
	}
	available := t.columns
	if def.Query != "" {
		available, err = resultOf(ctx, tx, "the query", "SELECT * FROM "+subquery(def.Query)+" r")
		if err != nil {
			return e, err
		}
		for i, c := range available {
			available[i].Nullable = !slices.Contains(def.Key, c.Name) && (len(def.Key) > 0 || !slices.Contains(t.key, c.Name))
		}
	}
	e, err = source.NewEntity(def, "postgres", available, t.key)
	if err != nil {
		return e, err
	}
	if err := e.PlaceKey(func(name string) bool { return wire.Schema{Columns: t.columns}.Index(name) >= 0 }); err != nil {
		return e, err
	}
	for _, c := range keyColumns(e) {
		if c.Kind == wire.Array || c.Kind == wire.JSON {
			return e, source.Broken(`column %q is of type %s, which cannot be a key; set "key" to other columns`, c.Name, c.Type)
		}
	}
	if _, err := ownCaptures(e, t); err != nil {
		return e, err
	}
	if err := validateStatements(ctx, tx, readStatement(e), keysStatement(e, nil, 0)); err != nil {
		return e, err
	}
	for _, w := range def.Watch {
		if err := describeWatch(ctx, tx, e, w); err != nil {
			return e, err
		}
	}
	// A table that was never analysed has no count, so its rows are taken to be 100 bytes long. That is far off for one of a few
	// pages, which goes by the server's counters instead. They lag behind writes, so a large table must not.
	err = tx.QueryRow(ctx, `
		SELECT coalesce(sum(CASE WHEN reltuples > 0 AND relpages > 0 THEN reltuples / relpages * size / current_setting('block_size')::int
			WHEN size <= 65536 THEN coalesce(nullif(pg_stat_get_live_tuples(oid), 0), size / 100)
			ELSE size / 100 END), 0)::bigint, coalesce(sum(pg_table_size(oid)), 0)::bigint
		FROM (SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid)) t(oid)
			JOIN pg_class USING (oid), pg_relation_size(oid) size`,
		t.oid).Scan(&e.Rows, &e.Bytes)
	return e, err
}

// describeWatch checks that a watch's query runs and returns as many columns as the key has.
func describeWatch(ctx context.Context, tx pgx.Tx, e source.Entity, w config.Watch) error {
	t, err := findTable(ctx, tx, w.Table)
	if err != nil {
		return err
	}
	st, err := lookupStatement(e, w, t.columns, 0)
	if err != nil {
		return err
	}
	row := joinEach(t.columns, ", ", func(_ int, c wire.Column) string { return "NULL::" + castType(c) + " AS " + identifier(c.Name) })
	found, err := resultOf(ctx, tx, st.description, "SELECT k.* FROM (SELECT "+row+") tidings_row, LATERAL "+watchQuery(w)+" k")
	if err != nil {
		return err
	}
	if len(found) != len(e.Schema.Key) {
		return source.Broken("%s gives %d columns, but the key is (%s); give exactly those, in that order",
			st.description, len(found), strings.Join(e.Schema.Key, ", "))
	}
	return validateStatements(ctx, tx, st)
}

// resultOf returns the columns of a query without running it.
func resultOf(ctx context.Context, tx pgx.Tx, description, query string) ([]wire.Column, error) {
	prepared, err := tx.Conn().PgConn().Prepare(ctx, "", query, nil)
	if err != nil {
		return nil, classifyError(description, err)
	}
	if len(prepared.ParamOIDs) > 0 {
		return nil, source.Broken("%s has a parameter such as $1, which nothing fills; take it out", description)
	}
	return pgdb.Fields(ctx, tx, prepared.Fields)
}

// validateStatements has the server plan statements and check the privileges that they need.
func validateStatements(ctx context.Context, tx pgx.Tx, statements ...statement) error {
	for _, st := range statements {
		params, err := encodeArrays(tx.Conn().TypeMap(), st.inputs)
		if err != nil {
			return err
		}
		if _, err := tx.Conn().PgConn().ExecParams(ctx, "SELECT FROM ("+st.sql+") s LIMIT 0", params, nil, nil, nil).Close(); err != nil {
			return classifyError(st.description, err)
		}
	}
	return nil
}
