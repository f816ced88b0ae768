package testenv_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestEveryEngineGivesIsolatedDatabasesAndSessions(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) *testenv.DB{
		"postgres": testenv.Postgres, "mariadb": testenv.MariaDB, "mysql": testenv.MySQL, "sqlite": testenv.SQLite,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := open(t)
			db.Exec(`CREATE TABLE pupil (id int PRIMARY KEY, name text); INSERT INTO pupil VALUES (1, '李😀'), (2, ''), (3, NULL)`)
			require.Equal(t, "1|李😀\n2|\n3|NULL", db.Text(`SELECT * FROM pupil ORDER BY id`))
			require.Error(t, db.Try(`DELETE FROM pupil WHERE id = 0; INSERT INTO pupil VALUES (1, 'again')`))
			require.Error(t, open(t).Try(`SELECT * FROM pupil`))

			session := db.Session()
			session.Exec(`BEGIN; DELETE FROM pupil`)
			require.Equal(t, "0", session.Text(`SELECT count(*) FROM pupil`))
			require.Equal(t, "3", db.Text(`SELECT count(*) FROM pupil`))
			session.Exec(`COMMIT`)
			require.Empty(t, db.Text(`SELECT * FROM pupil`))
		})
	}
}

func TestMySQLIsNotMariaDB(t *testing.T) {
	t.Parallel()
	require.NotContains(t, testenv.MySQL(t).Text(`SELECT version()`), "MariaDB")
}

func TestPrivatePostgresSurvivesAKillAndRewindsToADump(t *testing.T) {
	t.Parallel()
	p := testenv.PrivatePostgres(t, "work_mem=7MB")
	db := p.Database(t)
	require.Equal(t, "7MB", db.Text(`SHOW work_mem`))
	db.Exec(`CREATE TABLE n AS SELECT 1 AS n`)
	dump := p.Dump(db)
	db.Exec(`UPDATE n SET n = 2`)
	open := db.Session()
	open.Exec(`BEGIN; UPDATE n SET n = 3`)

	p.Kill()
	require.Error(t, open.Try(`COMMIT`))
	p.Restart()
	require.Equal(t, "2", db.Text(`TABLE n`))
	p.Restore(db, dump)
	require.Equal(t, "1", db.Text(`TABLE n`))
}

func TestPgBouncerSharesOneBackendBetweenClients(t *testing.T) {
	t.Parallel()
	url := testenv.PgBouncer(t, testenv.Postgres(t))
	var backends [2]int
	for i := range backends {
		conn, err := pgx.Connect(t.Context(), string(url))
		require.NoError(t, err)
		defer func() { _ = conn.Close(t.Context()) }()
		require.NoError(t, conn.QueryRow(t.Context(), `SELECT pg_backend_pid()`, pgx.QueryExecModeSimpleProtocol).Scan(&backends[i]))
	}
	require.Equal(t, backends[0], backends[1])
}

func TestEachRedisDatabaseIsEmpty(t *testing.T) {
	t.Parallel()
	for range 20 { // more than Redis has by default
		options, err := redis.ParseURL(string(testenv.Redis(t)))
		require.NoError(t, err)
		client := redis.NewClient(options)
		count, err := client.Incr(t.Context(), "visits").Result()
		require.NoError(t, err)
		require.EqualValues(t, 1, count)
		require.NoError(t, client.Close())
	}
}

func TestOpenSearchTakesADocument(t *testing.T) {
	t.Parallel()
	url := strings.TrimPrefix(string(testenv.OpenSearch(t)), "opensearch+")
	response, err := http.Post(url+"/pupil/_doc/1", "application/json", strings.NewReader(`{"name":"Ada"}`))
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusCreated, response.StatusCode)
}
