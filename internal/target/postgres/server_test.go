package postgres_test

import (
	"crypto/rand"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/postgres"
	"github.com/tidings/tidings/internal/target/targettest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func open(t *testing.T, url config.URL) *postgres.Target {
	to, err := postgres.New(url)
	require.NoError(t, err)
	t.Cleanup(to.Close)
	return to
}

func copyRows(t *testing.T, url config.URL, table string, rows ...[]string) []target.Refusal {
	t.Helper()
	refusals, err := targettest.Copy(t, engine, url, table, rows...)
	require.NoError(t, err)
	return refusals
}

func TestBehindPgBouncer(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec("CREATE TABLE seat (id int PRIMARY KEY, who text CHECK (who <> 'bad'))")
	pooled := testenv.PgBouncer(t, db)
	for i := range 4 {
		assert.Len(t, copyRows(t, pooled, "seat", []string{"1", strconv.Itoa(i)}, []string{"2", "bad"}), 1)
	}
	assert.Equal(t, "1|3", db.Text("SELECT * FROM seat"))

	conn, err := pgx.Connect(t.Context(), string(pooled))
	require.NoError(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	left, err := conn.PgConn().Exec(t.Context(), "SHOW enable_seqscan").ReadAll()
	require.NoError(t, err)
	assert.Equal(t, "on", string(left[0].Rows[0][0]))
}

func TestWritesLongerThanAStatement(t *testing.T) {
	t.Parallel()
	const count = pgdb.StatementRows + 5
	db := testenv.Postgres(t)
	db.Exec(`CREATE TABLE ring (id int PRIMARY KEY, next int NOT NULL REFERENCES ring);
		CREATE TABLE seat (id int PRIMARY KEY, place int CHECK (place <> 0));
		CREATE TABLE room (id int PRIMARY KEY, code int UNIQUE); CREATE TABLE bed (room int REFERENCES room (code));
		INSERT INTO room VALUES (0, 0); INSERT INTO bed VALUES (0)`)
	var rows [][]string
	for i := range count {
		rows = append(rows, []string{strconv.Itoa(i), strconv.Itoa((i + 1) % count)})
	}
	assert.Empty(t, copyRows(t, db.URL, "ring", rows...))
	assert.Equal(t, strconv.Itoa(count), db.Text("SELECT count(*) FROM ring"))

	assert.Empty(t, copyRows(t, db.URL, "room", rows...), "the first row gives up the code that the last one takes")

	refusals := copyRows(t, db.URL, "seat", rows...)
	require.Len(t, refusals, 1)
	assert.Equal(t, count-1, refusals[0].Row)
	assert.Equal(t, strconv.Itoa(count-1), db.Text("SELECT count(*) FROM seat WHERE place = id + 1"))
}

func TestAdministratorsScriptIsEnough(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	role := db.Name + "_clerk"
	db.Exec("CREATE ROLE " + role + " LOGIN PASSWORD 'secret'; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	address, err := url.Parse(string(db.URL))
	require.NoError(t, err)
	address.User = url.UserPassword(role, "secret")
	clerk := config.URL(address.String())

	create := []target.Table{{Name: "seat", Key: []string{"id"}, Columns: []wire.Column{{Name: "id", Kind: wire.Int}}}}
	err = open(t, clerk).Install(t.Context(), create)
	require.ErrorContains(t, err, "tidings plan")
	assert.NotContains(t, err.Error(), "secret")
	script, err := open(t, clerk).Plan(t.Context(), create)
	require.NoError(t, err)
	db.Exec(strings.Join(script, ";\n"))
	assert.Empty(t, copyRows(t, clerk, "seat", []string{"1"}))

	db.Exec("REVOKE INSERT ON seat FROM " + role)
	refusals, err := targettest.Copy(t, engine, clerk, "seat", []string{"2"})
	require.ErrorContains(t, err, "42501")
	assert.Empty(t, refusals)
}

func TestOutageRefusesNothing(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(`CREATE TABLE seat (id int PRIMARY KEY);
		CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN NEW; END';
		CREATE TRIGGER die BEFORE INSERT ON seat FOR EACH ROW WHEN (NEW.id = 2) EXECUTE FUNCTION die()`)
	refusals, err := targettest.Copy(t, engine, db.URL, "seat", []string{"1"}, []string{"2"})
	require.Error(t, err)
	assert.Empty(t, refusals)
	assert.Equal(t, "0|0", db.Text("SELECT count(*), (SELECT count(*) FROM tidings_target.checkpoint) FROM seat"))
}

func TestATriggerRefusesARowUnderAnyCodeButAnOutages(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(`CREATE TABLE seat (id text PRIMARY KEY);
		CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN ASSERT NEW.id <> 'assert'; RAISE 'no' USING ERRCODE = NEW.id; END $$;
		CREATE TRIGGER veto BEFORE INSERT ON seat FOR EACH ROW WHEN (NEW.id <> 'fine') EXECUTE FUNCTION veto()`)
	assert.Len(t, copyRows(t, db.URL, "seat", []string{"P0001"}, []string{"U0001"}, []string{"assert"}, []string{"fine"}), 3)
	assert.Equal(t, "fine", db.Text("SELECT * FROM seat"))
	_, err := targettest.Copy(t, engine, db.URL, "seat", []string{"40001"})
	assert.ErrorContains(t, err, "40001")
}

func TestCommitSurvivesACrash(t *testing.T) {
	t.Parallel()
	server := testenv.PrivatePostgres(t, "synchronous_commit=off", "wal_writer_delay=10s")
	db := server.Database(t)
	db.Exec("CREATE TABLE seat (id int PRIMARY KEY)")
	copyRows(t, db.URL, "seat", []string{"1"})
	server.Kill()
	server.Restart()
	assert.Equal(t, "1", db.Text("SELECT * FROM seat"))
}

func TestUnusualTables(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(`CREATE TABLE part (id int PRIMARY KEY DEFERRABLE, who text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF part FOR VALUES FROM (0) TO (10);
		CREATE TRIGGER quiet BEFORE UPDATE ON part FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
		CREATE TABLE ticket (code text PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY, who text);
		CREATE TABLE account (id int PRIMARY KEY, mail text NOT NULL); CREATE UNIQUE INDEX ON account (lower(mail))`)
	for range 2 {
		assert.Len(t, copyRows(t, db.URL, "part", []string{"1", "a"}, []string{"99", "in no partition"}), 1)
	}
	assert.Equal(t, "1|a", db.Text("SELECT * FROM part"))

	copyRows(t, db.URL, "ticket", []string{"a", "7", "old"}, []string{"b", "8", "old"})
	refusals := copyRows(t, db.URL, "ticket", []string{"a", "7", "new"}, []string{"b", "9", "new"})
	require.Len(t, refusals, 1)
	assert.Equal(t, "n", refusals[0].Column)
	assert.Equal(t, "a|7|new\nb|8|old", db.Text("SELECT * FROM ticket ORDER BY code"))

	copyRows(t, db.URL, "account", []string{"1", "a"}, []string{"2", "b"})
	assert.Empty(t, copyRows(t, db.URL, "account", []string{"1", "B"}, []string{"2", "A"}))
	var long strings.Builder
	for long.Len() < 4000 {
		long.WriteString(rand.Text())
	}
	assert.Len(t, copyRows(t, db.URL, "account", []string{"1", long.String()}), 1, "too long for the index")
	assert.Equal(t, "1|B\n2|A", db.Text("SELECT * FROM account ORDER BY id"))
}

// The statistics say that the table is empty. The write must still read only the rows that it names.
func TestWrongStatisticsCauseNoScan(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(`CREATE TABLE mark (a int, b int, n int, PRIMARY KEY (a, b)) WITH (autovacuum_enabled = off);
		INSERT INTO mark SELECT g % 2, g, 0 FROM generate_series(1, 20000) g;
		UPDATE pg_class SET reltuples = 0, relpages = 1 WHERE relname IN ('mark', 'mark_pkey');
		CREATE TABLE effort (tuples bigint);
		CREATE FUNCTION measure() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO effort VALUES
			(pg_stat_get_xact_tuples_returned('mark'::regclass) + pg_stat_get_xact_tuples_returned('mark_pkey'::regclass));
			RETURN NULL; END$$;
		CREATE TRIGGER measure AFTER INSERT ON mark EXECUTE FUNCTION measure()`)
	var rows [][]string
	for i := range 100 {
		rows = append(rows, []string{"0", strconv.Itoa(i + 1), "1"})
	}
	assert.Empty(t, copyRows(t, db.URL, "mark", rows...))
	assert.Equal(t, "100", db.Text("SELECT sum(n) FROM mark"))
	tuples, err := strconv.Atoi(db.Text("SELECT tuples FROM effort"))
	require.NoError(t, err)
	assert.InDelta(t, 100, tuples, 50)
}

func BenchmarkApply(b *testing.B) { targettest.Benchmark(b, engine) }
