package testenv

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
)

var databases atomic.Int64

func databaseName() string { return fmt.Sprintf("test_%d", databases.Add(1)) }

var sharedPostgres = shared(func(ctx context.Context) (*localserver.Postgres, error) { return startPostgres(ctx) })

// Without fsync, a killed server still loses nothing: only a crash of the machine would.
func startPostgres(ctx context.Context, settings ...string) (*localserver.Postgres, error) {
	return localserver.StartPostgres(ctx, localserver.Options{Settings: append([]string{
		"fsync=off", "full_page_writes=off", "max_connections=500",
		"wal_level=logical", "max_replication_slots=100", "max_wal_senders=100",
		"dynamic_shared_memory_type=mmap", // in the data folder, so that a kill leaves no file elsewhere
	}, settings...)})
}

// Postgres returns a new database on the shared PostgreSQL server.
func Postgres(t testing.TB) *DB {
	t.Helper()
	s := sharedPostgres(t)
	db := postgresDatabase(t, s)
	t.Cleanup(func() { require.NoError(t, s.DropDatabase(context.Background(), db.Name)) })
	return db
}

func postgresDatabase(t testing.TB, s *localserver.Postgres) *DB {
	t.Helper()
	name := databaseName()
	url, err := s.CreateDatabase(t.Context(), name)
	require.NoError(t, err)
	db := newDB(t, name, url, func(ctx context.Context) (connection, error) {
		conn, err := pgconn.Connect(ctx, string(url))
		return postgresConnection{conn}, err
	})
	db.driver, db.dataSource = "pgx", string(url)
	db.postgres = s
	return db
}

// PgBouncer returns a URL that reaches a PostgreSQL database through transaction pooling.
func PgBouncer(t testing.TB, db *DB) config.URL {
	t.Helper()
	require.NotNil(t, db.postgres, "PgBouncer needs a PostgreSQL database")
	s, err := localserver.StartPgBouncer(t.Context(), db.postgres, localserver.Options{})
	Own(t, s, err)
	return s.URL(db.Name)
}

// OwnPostgres is a server that its test may stop, kill or freeze.
type OwnPostgres struct {
	*localserver.Postgres
	t testing.TB
}

// PrivatePostgres starts a server for this test alone. Settings are written "name=value".
func PrivatePostgres(t testing.TB, settings ...string) *OwnPostgres {
	t.Helper()
	s, err := startPostgres(t.Context(), settings...)
	Own(t, s, err)
	return &OwnPostgres{Postgres: s, t: t}
}

// Database returns a new database on this server.
func (p *OwnPostgres) Database(t testing.TB) *DB {
	t.Helper()
	return postgresDatabase(t, p.Postgres)
}

// Restart starts the server again on the same port and data, stopping it first if it runs.
func (p *OwnPostgres) Restart() {
	p.t.Helper()
	require.NoError(p.t, p.Postgres.Restart(p.t.Context()))
}

// Dump returns pg_dump's archive of a PostgreSQL database, on whichever server that is.
func (p *OwnPostgres) Dump(db *DB) []byte {
	p.t.Helper()
	dump, err := db.postgres.Dump(p.t.Context(), db.Name)
	require.NoError(p.t, err)
	return dump
}

// Restore ends a database's connections and replaces it by a dump. Its URL stays.
func (p *OwnPostgres) Restore(db *DB, dump []byte) {
	p.t.Helper()
	require.NoError(p.t, db.postgres.Restore(p.t.Context(), db.Name, dump))
}

// postgresConnection uses the simple protocol, so values are in the server's own text form, as psql shows them.
type postgresConnection struct{ conn *pgconn.PgConn }

func (c postgresConnection) exec(ctx context.Context, sql string) error {
	return c.conn.Exec(ctx, sql).Close()
}

func (c postgresConnection) query(ctx context.Context, sql string) (rows [][][]byte, err error) {
	results, err := c.conn.Exec(ctx, sql).ReadAll()
	for _, result := range results {
		rows = append(rows, result.Rows...)
	}
	return rows, err
}

func (c postgresConnection) close() { _ = c.conn.Close(context.Background()) }
