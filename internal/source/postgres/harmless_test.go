package postgres

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source/sourcetest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// application is what an ordinary role does. EMIT stands for a call that returns a UUID.
var application = []string{
	"SELECT setseed(0.5)",
	"INSERT INTO t (id) VALUES (-1)", "SELECT lastval()",
	"INSERT INTO t (name) VALUES ('a'), ('b') RETURNING id, name", "SELECT lastval(), currval('t_id_seq')",
	"UPDATE t SET name = 'c' RETURNING id", "UPDATE t SET name = 'd' WHERE id = 1", "DELETE FROM t WHERE id = -1", "SELECT lastval()",
	"INSERT INTO t (id) VALUES (1), (50) ON CONFLICT (id, part) DO UPDATE SET name = 'e'",
	"INSERT INTO t (id) VALUES (1)",
	"COPY t (name) FROM STDIN", "SELECT lastval()",
	"SELECT EMIT IS NULL", "SELECT lastval()",
	`DO $$ DECLARE n int; BEGIN
		UPDATE t SET name = 'f'; GET DIAGNOSTICS n = ROW_COUNT; RAISE NOTICE '% %', FOUND, n;
		DELETE FROM t WHERE false; GET DIAGNOSTICS n = ROW_COUNT; RAISE NOTICE '% %', FOUND, n;
	END $$`,
	"BEGIN", "UPDATE t SET name = 'g' WHERE false", "SELECT pg_current_xact_id_if_assigned() IS NULL", "COMMIT",
	"BEGIN READ ONLY", "SELECT count(*) FROM t", "DELETE FROM t", "ROLLBACK",
	"BEGIN", "SAVEPOINT s", "DELETE FROM t", "ROLLBACK TO s", "INSERT INTO t DEFAULT VALUES", "SELECT EMIT IS NULL",
	"SELECT md5(string_agg(name || setting, '' ORDER BY name)) FROM pg_settings WHERE name !~ '^plpgsql'",
	"SELECT current_user, pg_my_temp_schema(), (SELECT count(*) FROM pg_cursors), (SELECT count(*) FROM pg_prepared_statements)",
	"SELECT locktype, mode FROM pg_locks WHERE pid = pg_backend_pid() AND mode NOT IN ('AccessShareLock', 'RowExclusiveLock') ORDER BY 1",
	"PREPARE TRANSACTION 'p'", "COMMIT PREPARED 'p'",
	`SET standard_conforming_strings = off; SET array_nulls = off; SET transform_null_equals = on; SET quote_all_identifiers = on;
		SET row_security = off; SET DateStyle = 'German'; SET plpgsql.extra_errors = 'all'; SET plpgsql.extra_warnings = 'all'`,
	"UPDATE t SET name = 'h'", "UPDATE t SET name = 'i' WHERE id = 1", "SELECT EMIT IS NULL", "SHOW DateStyle",
	"TRUNCATE t", "SELECT lastval(), random()",
}

// observe returns all that the server tells a session which runs the application.
func observe(t *testing.T, db *testenv.DB, emit string) (seen []string) {
	cfg, err := pgconn.ParseConfig(string(db.URL))
	require.NoError(t, err)
	cfg.RuntimeParams["role"] = "clerk"
	cfg.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { seen = append(seen, n.Message) }
	conn, err := pgconn.ConnectConfig(t.Context(), cfg)
	require.NoError(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	for _, sql := range application {
		if strings.HasPrefix(sql, "COPY") {
			tag, err := conn.CopyFrom(t.Context(), strings.NewReader("x\ny\n"), sql)
			seen = append(seen, fmt.Sprint(sql, tag, err))
			continue
		}
		results, err := conn.Exec(t.Context(), strings.ReplaceAll(sql, "EMIT", emit)).ReadAll()
		seen = append(seen, fmt.Sprint(sql, err))
		for _, result := range results {
			seen = append(seen, fmt.Sprintf("%s %q", result.CommandTag, result.Rows))
		}
	}
	return seen
}

func TestASessionCannotTellThatItIsCaptured(t *testing.T) {
	t.Parallel()
	server := testenv.PrivatePostgres(t, "max_prepared_transactions=2")
	server.Database(t).Exec("CREATE ROLE clerk")
	for _, rest := range []string{"", " PARTITION BY LIST (part); CREATE TABLE t0 PARTITION OF t DEFAULT"} {
		table := "CREATE TABLE t (id serial, name text, day date, rv bigint, part int DEFAULT 0, PRIMARY KEY (id, part))" + rest +
			"; GRANT ALL ON t, t_id_seq TO clerk"
		plain, r := server.Database(t), sourcetest.NewRig(t, engine, server.Database(t))
		plain.Exec(table)
		r.DB.Exec(table)
		r.Apply(config.Entity{Name: "t", Critical: []string{"name"}, Content: []string{"day"}, RVersion: "rv"},
			config.Entity{Name: "notice", Events: true})
		r.DB.Exec("GRANT USAGE ON SCHEMA tidings TO clerk; GRANT EXECUTE ON FUNCTION tidings.emit TO clerk")

		assert.Equal(t, observe(t, plain, "gen_random_uuid()"), observe(t, r.DB, "tidings.emit('notice', '', '{}')"))
		assert.Equal(t, "3|1",
			r.DB.Text("SELECT count(*) FILTER (WHERE entity = 'notice'), count(*) FILTER (WHERE cid IS NULL) FROM tidings.change"))
	}
}

func TestSerializableWritersDoNotConflictInTheWorkTable(t *testing.T) {
	eachTrigger(t, "id int", func(t *testing.T, r *sourcetest.Rig) {
		r.Apply(config.Entity{Name: "t", Key: []string{"id"}}, config.Entity{Name: "notice", Events: true})
		const write = "INSERT INTO t VALUES (1), (2); SELECT tidings.emit('notice', '', '{}')"
		first, second := r.DB.Session(), r.DB.Session()
		first.Exec("BEGIN ISOLATION LEVEL SERIALIZABLE; " + write)
		second.Exec("BEGIN ISOLATION LEVEL SERIALIZABLE; " + write)
		first.Exec(write + "; COMMIT")
		second.Exec(write + "; COMMIT")
		assert.Equal(t, 12, r.Backlog())
	})
}

func TestIDsRiseWithinATransaction(t *testing.T) {
	eachTrigger(t, "id int", func(t *testing.T, r *sourcetest.Rig) {
		r.Apply(config.Entity{Name: "t", Key: []string{"id"}})
		r.DB.Exec("BEGIN; INSERT INTO t SELECT generate_series(1, 3000); UPDATE t SET part = 0; DELETE FROM t; INSERT INTO t VALUES (1); " +
			"COMMIT")
		assert.Equal(t, "9001|t|t", r.DB.Text(`
			SELECT count(DISTINCT id), bool_and(id > before), bool_and(abs(id / 1e9 - extract(epoch FROM made_at)) < 600)
			FROM (SELECT *, lag(id) OVER (ORDER BY cmin::text::int, id) AS before FROM tidings.change) c`))
	})
}

func TestPagesLoseNoChangeWhenTheClockRepeats(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Seat()
	r.DB.Exec("INSERT INTO seat SELECT generate_series(1, 10); UPDATE tidings.change SET id = 1 + cid::int / 4")
	for _, limit := range []int{1, 2, 3, 4} {
		start, taken := r.Position, 0
		for drained := false; !drained; {
			page := r.Scan(limit, nil)
			taken += len(page.List)
			drained = page.Drained
		}
		assert.Equal(t, 10, taken, "pages of %d", limit)
		r.Position = start
	}
}
