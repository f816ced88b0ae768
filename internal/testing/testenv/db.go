package testenv

import (
	"context"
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

	connect  func(context.Context) (connection, error)
	postgres *localserver.Postgres // nil for other engines
}

// Session is one connection, closed when the test ends.
type Session struct{ statements }

type connection interface {
	exec(ctx context.Context, sql string) error
	// query returns rows as text, with nil for NULL.
	query(ctx context.Context, sql string) ([][][]byte, error)
	close()
}

// statements holds the methods that DB and Session share.
type statements struct {
	t    testing.TB
	with func(context.Context, func(connection) error) error
}

func newDB(t testing.TB, name string, url config.URL, connect func(context.Context) (connection, error)) *DB {
	return &DB{URL: url, Name: name, connect: connect, statements: statements{t, func(ctx context.Context, use func(connection) error) error {
		conn, err := connect(ctx)
		if err != nil {
			return err
		}
		defer conn.close()
		return use(conn)
	}}}
}

// Session opens a dedicated connection, for transactions and session settings.
func (db *DB) Session() *Session {
	db.t.Helper()
	conn, err := db.connect(db.t.Context())
	require.NoError(db.t, err)
	db.t.Cleanup(conn.close)
	return &Session{statements{db.t, func(_ context.Context, use func(connection) error) error { return use(conn) }}}
}

// Exec runs one or more statements, and fails the test on an error.
func (s statements) Exec(sql string) {
	s.t.Helper()
	require.NoError(s.t, s.Try(sql), "%.2000s", sql)
}

// Try runs one or more statements and returns the driver's error.
func (s statements) Try(sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience) // not the test's context, so that cleanups can use it
	defer cancel()
	return s.with(ctx, func(conn connection) error { return conn.exec(ctx, sql) })
}

// Text returns a query's rows joined by "\n" and their columns by "|", with NULL as "NULL".
func (s statements) Text(query string) string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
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
			if columns[j] = string(value); value == nil {
				columns[j] = "NULL"
			}
		}
		lines[i] = strings.Join(columns, "|")
	}
	return strings.Join(lines, "\n")
}
