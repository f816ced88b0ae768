package postgres

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
	"github.com/tidings/tidings/schema"
)

// installLock is the advisory lock that serializes installs. Its bytes are "tidtargt" in ASCII.
const installLock = 0x7469647461726774

// Plan returns the statements that Install would run. They grant what they make to the URL's role,
// since an administrator who runs them becomes the owner.
func (t *Target) Plan(ctx context.Context, create []target.Table) (statements []string, err error) {
	err = pgx.BeginFunc(ctx, t.pool, func(tx pgx.Tx) error {
		statements, err = plan(ctx, tx, create)
		return err
	})
	return statements, t.wrapErr(err)
}

// Install makes all that is missing, or nothing.
func (t *Target) Install(ctx context.Context, create []target.Table) error {
	return t.wrapErr(pgx.BeginFunc(ctx, t.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1)", int64(installLock)); err != nil {
			return err
		}
		statements, err := plan(ctx, tx, create)
		if err != nil || len(statements) == 0 {
			return err
		}
		if _, err := tx.Exec(ctx, strings.Join(statements, ";\n")); err != nil {
			return fmt.Errorf("creating tables (an administrator can run the script of \"tidings plan\" instead): %w", err)
		}
		return nil
	}))
}

func plan(ctx context.Context, tx pgx.Tx, create []target.Table) ([]string, error) {
	var (
		role       string
		installed  bool
		format     int
		statements []string
	)
	err := tx.QueryRow(ctx, `SELECT current_user::text,
		EXISTS (SELECT FROM pg_tables WHERE schemaname = 'tidings_target' AND tablename = 'format')`).Scan(&role, &installed)
	if err != nil {
		return nil, err
	}
	if installed {
		if err := tx.QueryRow(ctx, "SELECT coalesce(max(version), 0) FROM tidings_target.format").Scan(&format); err != nil {
			return nil, err
		}
	}
	if err := sqltarget.CheckFormat(format); err != nil {
		return nil, err
	}
	grant := func(what string) string {
		return "GRANT SELECT, INSERT, UPDATE, DELETE ON " + what + " TO " + quote(role)
	}
	if format < sqltarget.Format {
		statements = append(schema.Target("postgres"),
			"GRANT USAGE ON SCHEMA tidings_target TO "+quote(role), grant("ALL TABLES IN SCHEMA tidings_target"))
	}
	missing, err := missingTables(ctx, tx, create)
	if err != nil {
		return nil, err
	}
	made := map[string]bool{}
	for _, m := range missing {
		if namespace := quote(m.Name[0]); m.NoSchema && !made[namespace+"."] {
			made[namespace+"."] = true
			statements = append(statements, "CREATE SCHEMA IF NOT EXISTS "+namespace, "GRANT USAGE ON SCHEMA "+namespace+" TO "+quote(role))
		}
		if name := pgx.Identifier(m.Name).Sanitize(); !made[name] {
			made[name] = true
			statements = append(statements, createTable(name, create[m.Index]), grant(name))
		}
	}
	return statements, nil
}

type missingTable struct {
	Index    int      // among the tables to create
	Name     []string // with the schema, which an administrator's search_path might not share
	NoSchema bool
}

func missingTables(ctx context.Context, tx pgx.Tx, create []target.Table) ([]missingTable, error) {
	names := make([]string, len(create))
	for i, table := range create {
		names[i] = table.Name
	}
	rows, _ := tx.Query(ctx, `
		SELECT ordinal - 1, parts, NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = parts[1])
		FROM unnest($1::text[]) WITH ORDINALITY n(name, ordinal), parse_ident(name) given,
			LATERAL (SELECT CASE cardinality(given) WHEN 1 THEN coalesce(current_schema::text, 'public') || given ELSE given END) p(parts)
		WHERE to_regclass(name) IS NULL ORDER BY ordinal`, names)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[missingTable])
}

func createTable(name string, table target.Table) string {
	var lines []string
	for _, c := range table.Columns {
		line := quote(c.Name) + " " + typeFor(table.Engine, c)
		if slices.Contains(table.Required, c.Name) {
			line += " NOT NULL"
		}
		lines = append(lines, line)
	}
	return "CREATE TABLE IF NOT EXISTS " + name + sqltarget.Definition(lines, table, quote)
}

// builtIn matches the types that every database has. A type comes from a hub, and only one that
// matches gets into a statement.
var builtIn = regexp.MustCompile(`^(boolean|smallint|integer|bigint|real|double precision|money|text|name|"char"|bpchar|bytea|uuid|date|` +
	`jsonb?|jsonpath|xml|inet|cidr|macaddr8?|point|line|lseg|box|path|polygon|circle|tsvector|tsquery|oid|pg_lsn|` +
	`(int4|int8|num|ts|tstz|date)(multi)?range|(numeric|(character|bit)( varying)?)(\(\d+(,-?\d+)?\))?|` +
	`time(stamp)?(\(\d\))? with(out)? time zone|interval( (year|month|day|hour|minute|second|to))*(\(\d\))?)(\[\])?$`)

var losslessTypes = map[wire.Kind]string{
	wire.Bool: "boolean", wire.Int: "bigint", wire.BigInt: "bigint", wire.Decimal: "numeric", wire.Float: "double precision",
	wire.Bytes: "bytea", wire.UUID: "uuid", wire.Date: "date", wire.Time: "time", wire.Timestamp: "timestamp",
	wire.Instant: "timestamptz", wire.JSON: "json",
}

func typeFor(engine string, c wire.Column) string {
	switch {
	case engine == "postgres" && builtIn.MatchString(c.Type):
		return c.Type
	case c.Kind == wire.Array:
		return typeFor("", wire.Column{Kind: c.Element}) + "[]"
	case c.Kind == wire.BigInt && sqltarget.Unsigned(c):
		return "numeric(20)"
	case losslessTypes[c.Kind] != "":
		return losslessTypes[c.Kind]
	}
	return "text"
}
