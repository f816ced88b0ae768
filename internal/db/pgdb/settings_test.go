package pgdb_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// unusual lists settings with the value that a database gives them, and the one that statements must see.
var unusual = []struct{ name, given, want string }{
	{"default_transaction_isolation", "serializable", "read committed"}, {"default_transaction_read_only", "on", "off"},
	{"statement_timeout", "20s", "0"}, {"lock_timeout", "1ms", "0"}, {"idle_in_transaction_session_timeout", "20s", "0"},
	{"TimeZone", "Asia/Tokyo", "UTC"}, {"DateStyle", "German, DMY", "ISO, YMD"}, {"IntervalStyle", "iso_8601", "postgres"},
	{"extra_float_digits", "-5", "3"}, {"bytea_output", "escape", "hex"}, {"lc_monetary", "POSIX", "C"},
	{"xmlbinary", "hex", "base64"}, {"xmloption", "document", "content"}, {"client_encoding", "LATIN1", "UTF8"},
	{"standard_conforming_strings", "off", "on"}, {"array_nulls", "off", "on"}, {"transform_null_equals", "on", "off"},
	{"quote_all_identifiers", "on", "off"}, {"row_security", "off", "on"}, {"gin_fuzzy_search_limit", "1", "0"},
	{"exit_on_error", "on", "off"}, {"synchronous_commit", "off", "on"}, {"session_replication_role", "replica", "origin"},
	{"search_path", "nowhere", "public"}, {"jit", "on", "off"},
}

func open(t *testing.T, url config.URL) *pgdb.DB {
	db, err := pgdb.Open(url, "test", 1)
	require.NoError(t, err)
	t.Cleanup(db.Close)
	return db
}

func show(t *testing.T, q pgdb.Querier, name string) string {
	rows, _ := q.Query(t.Context(), "SELECT current_setting($1)", strings.TrimPrefix(name, "default_"))
	value, err := pgx.CollectExactlyOneRow(rows, pgx.RowTo[string])
	require.NoError(t, err)
	return value
}

func TestSettingsArePinnedAndNoneIsLeftBehind(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t)
	script := "ALTER DATABASE " + server.Name + " SET idle_session_timeout = '1h'"
	for _, s := range unusual {
		script += "; ALTER DATABASE " + server.Name + " SET " + s.name + " = '" + s.given + "'"
	}
	server.Exec(script)
	pooled := testenv.PgBouncer(t, server)

	for url, idleTimeout := range map[config.URL]string{server.URL: "0", pooled: "1h"} {
		db := open(t, url)
		tx, err := db.Begin(t.Context())
		require.NoError(t, err)
		for _, s := range unusual {
			assert.Equal(t, s.want, show(t, tx, s.name), s.name)
		}
		require.NoError(t, tx.Commit(t.Context()))
		for _, s := range unusual {
			assert.Equal(t, s.want, show(t, db, s.name), s.name)
		}
		assert.Equal(t, idleTimeout, show(t, db, "idle_session_timeout"))
	}

	app, err := pgx.Connect(t.Context(), string(pooled)+"&default_query_exec_mode=exec")
	require.NoError(t, err)
	defer func() { _ = app.Close(t.Context()) }()
	for _, s := range unusual {
		assert.Equal(t, s.given, show(t, app, s.name), s.name)
	}
}

func TestPinningIsPlannedOnceUnlessAPoolerIsBetween(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t)
	for url, want := range map[config.URL]int{server.URL: 3, testenv.PgBouncer(t, server): 0} {
		db := open(t, url)
		var uses int
		for range 3 {
			require.NoError(t, db.QueryRow(t.Context(), "SELECT coalesce(sum(generic_plans), 0) FROM pg_prepared_statements").Scan(&uses))
		}
		assert.Equal(t, want, uses)
	}
}

func TestSettingsThatAreKept(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t)
	server.Exec(`CREATE SCHEMA "My app"; ALTER DATABASE ` + server.Name + ` SET search_path = "My app", public, pg_catalog`)
	db := open(t, server.URL+"&session_replication_role=replica&synchronous_commit=remote_apply")
	assert.Equal(t, `"My app",public`, show(t, db, "search_path"))
	assert.Equal(t, "replica", show(t, db, "session_replication_role"))
	assert.Equal(t, "remote_apply", show(t, db, "synchronous_commit"))
}

func TestLoneStatementsReportAFailedCommitAndFreeTheirConnection(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t)
	server.Exec("CREATE TABLE seat (id int UNIQUE DEFERRABLE INITIALLY DEFERRED); INSERT INTO seat VALUES (1)")
	db := open(t, server.URL)
	for sql, code := range map[string]string{"INSERT INTO seat VALUES (1) RETURNING id": "23505", "TABLE absent": "42P01"} {
		_, err := db.Exec(t.Context(), sql)
		assert.Equal(t, code, pgdb.Code(err))
		assert.Equal(t, code, pgdb.Code(db.QueryRow(t.Context(), sql).Scan(new(int))))
		rows, _ := db.Query(t.Context(), sql)
		_, err = pgx.CollectOneRow(rows, pgx.RowTo[int])
		assert.Equal(t, code, pgdb.Code(err))
	}
	assert.ErrorIs(t, db.QueryRow(t.Context(), "SELECT 1 WHERE false").Scan(new(int)), pgx.ErrNoRows)
}
