package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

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

// Install makes all that is missing, or nothing. It looks before it locks, or a database's subscribers would all queue at each start.
func (t *Target) Install(ctx context.Context, create []target.Table) error {
	missing, err := t.Plan(ctx, create)
	if err != nil || len(missing) == 0 {
		return err
	}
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
	if err := checkDistinct(missing); err != nil {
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
			statements = append(statements, createTable(name, create[m.Index])...)
			statements = append(statements, grant(name))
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
