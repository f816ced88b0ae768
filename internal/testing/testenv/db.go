package testenv

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
)

// DB is one test's database, reached without any of tidings' own code. Each call has a new connection,
// so calls may be concurrent, outlast a restart and share no settings. Use a Session to keep one.
type DB struct {
	URL  config.URL
	Name string // unique in this test binary; for SQLite, the file's path
	statements

	connect            func(context.Context) (connection, error)
	driver, dataSource string                // for database/sql
	postgres           *localserver.Postgres // nil for other engines
}

// Session is one connection, closed when the test ends.
type Session struct{ statements }

type connection interface {
	exec(ctx context.Context, script string) error
	// query returns rows as text, with nil for NULL.
	query(ctx context.Context, script string) ([][][]byte, error)
	close()
}

// statements holds the methods that DB and Session share.
type statements struct {
	t    testing.TB
	with func(context.Context, func(connection) error) error
}

func newDB(t testing.TB, name string, url config.URL, connect func(context.Context) (connection, error)) *DB {
	withNewConnection := func(ctx context.Context, use func(connection) error) error {
		conn, err := connect(ctx)
		if err != nil {
			return err
		}
		defer conn.close()
		return use(conn)
	}
	return &DB{URL: url, Name: name, connect: connect, statements: statements{t: t, with: withNewConnection}}
}

// In returns the same database for a subtest, which then gets the failures and owns the sessions it opens.
func (db *DB) In(t testing.TB) *DB {
	sub := *db
	sub.t = t
	return &sub
}

// Pool opens a connection pool, closed when the test ends, for work whose timing must not include connecting.
func (db *DB) Pool() *sql.DB {
	db.t.Helper()
	pool, err := sql.Open(db.driver, db.dataSource)
	require.NoError(db.t, err)
	db.t.Cleanup(func() { _ = pool.Close() })
	return pool
}

// Session opens a dedicated connection, for transactions and session settings.
func (db *DB) Session() *Session {
	db.t.Helper()
	conn, err := db.connect(db.t.Context())
	require.NoError(db.t, err)
	db.t.Cleanup(conn.close)
	withConnection := func(_ context.Context, use func(connection) error) error { return use(conn) }
	return &Session{statements{t: db.t, with: withConnection}}
}

// Exec runs one or more statements, and fails the test on an error.
func (s statements) Exec(script string) {
	s.t.Helper()
	require.NoError(s.t, s.Try(script), "%.2000s", script)
}

// Try runs one or more statements and returns the driver's error.
func (s statements) Try(script string) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout) // not the test's context, so that cleanups can use it
	defer cancel()
	return s.with(ctx, func(conn connection) error { return conn.exec(ctx, script) })
}

// Text returns a query's rows joined by "\n" and their columns by "|", with NULL as "NULL".
func (s statements) Text(query string) string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var rows [][][]byte
	require.NoError(s.t, s.with(ctx, func(conn connection) (err error) {
		rows, err = conn.query(ctx, query)
		return err
	}), "%.2000s", query)

	lines := make([]string, len(rows))
	for i, row := range rows {
		columns := make([]string, len(row))
		for j, value := range row {
			columns[j] = string(value)
			if value == nil {
				columns[j] = "NULL"
			}
		}
		lines[i] = strings.Join(columns, "|")
	}
	return strings.Join(lines, "\n")
}
