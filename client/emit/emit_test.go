package emit_test

import (
	"database/sql"
	"encoding/json"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/emit"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/mysql"
	"github.com/tidings/tidings/internal/source/postgres"
	"github.com/tidings/tidings/internal/source/sourcetest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type event = emit.Event[json.RawMessage]

// sender emits in a transaction of its own, which it commits or rolls back.
type sender func(e event, commit bool) (string, error)

var (
	onPostgres = sourcetest.Engine{New: func(o source.Options) (source.Source, error) { return postgres.New(o) }}
	onMySQL    = sourcetest.Engine{New: func(o source.Options) (source.Source, error) { return mysql.New(o) }}
)

func requireArrival(t *testing.T, engine sourcetest.Engine, db *testenv.DB, send sender) {
	r := sourcetest.NewRig(t, engine, db)
	r.Apply(config.Entity{Name: "notice", Events: true})
	const data = `{"text":"林's \"?\" $1","n":123456789012345678901234567890}`
	at := time.Date(2041, 2, 3, 4, 5, 6, 7000, time.FixedZone("", 8*3600))

	_, err := send(event{Entity: "notice", Data: []byte("{}")}, false)
	require.NoError(t, err)
	_, err = send(event{Entity: "notice", Data: []byte("[]")}, false)
	assert.ErrorContains(t, err, "must be a JSON object")
	_, err = send(event{Entity: "notice", Data: []byte("{")}, false)
	assert.ErrorContains(t, err, "emitting an event of notice")
	plain, err := send(event{Entity: "notice", Data: []byte("{}")}, true)
	require.NoError(t, err)
	full, err := send(event{Entity: "notice", Scope: wire.NewScope("5101", "#"), Data: []byte(data), DeliverAt: at, MergeKey: "fees"}, true)
	require.NoError(t, err)

	got := map[string]source.Event{}
	for _, c := range r.Scan(9, nil).List {
		c.Event.At = time.Time{}
		got[c.Key[0]] = *c.Event
	}
	assert.Equal(t, map[string]source.Event{
		plain: {Data: "{}"},
		full:  {Scope: "5101/%23", Data: data, DeliverAt: at.UTC(), MergeKey: "fees"},
	}, got)
}

func TestPgx(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	conn, err := pgx.Connect(t.Context(), string(db.URL))
	require.NoError(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	requireArrival(t, onPostgres, db, func(e event, commit bool) (string, error) {
		const begin = "BEGIN; SET LOCAL TimeZone = 'America/Lima'; SET LOCAL DateStyle = 'SQL, DMY'"
		tx, err := conn.BeginTx(t.Context(), pgx.TxOptions{BeginQuery: begin})
		require.NoError(t, err)
		defer func() { _ = tx.Rollback(t.Context()) }()
		id, err := emit.Pgx(t.Context(), tx, e)
		if commit {
			require.NoError(t, tx.Commit(t.Context()))
		}
		return id, err
	})
}

func inSQL(t *testing.T, pool *sql.DB, zone string, call func(emit.SQLTx, event) (string, error)) sender {
	t.Cleanup(func() { _ = pool.Close() })
	return func(e event, commit bool) (string, error) {
		tx, err := pool.Begin()
		require.NoError(t, err)
		defer func() { _ = tx.Rollback() }()
		_, err = tx.Exec(zone)
		require.NoError(t, err)
		id, err := call(tx, e)
		if commit {
			require.NoError(t, tx.Commit())
		}
		return id, err
	}
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	pool, err := sql.Open("pgx", string(db.URL))
	require.NoError(t, err)
	requireArrival(t, onPostgres, db, inSQL(t, pool, "SET TimeZone = 'America/Lima'", func(tx emit.SQLTx, e event) (string, error) {
		return emit.Postgres(t.Context(), tx, e)
	}))
}

func TestMySQL(t *testing.T) {
	t.Parallel()
	db := testenv.MariaDB(t)
	pool, err := mysqldb.Open(db.URL)
	require.NoError(t, err)
	requireArrival(t, onMySQL, db, inSQL(t, pool, "SET time_zone = '-05:00'", func(tx emit.SQLTx, e event) (string, error) {
		return emit.MySQL(t.Context(), tx, e)
	}))
}
