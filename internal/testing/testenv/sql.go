package testenv

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the driver "mysql"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
)

var (
	quickMySQL = localserver.Options{Settings: []string{
		"innodb_flush_log_at_trx_commit=2", "innodb_doublewrite=0", "sync_binlog=0",
		"max_connections=500", "log_bin=binlog", "binlog_format=ROW", "server_id=1",
	}}
	sharedMySQL   = shared(func(ctx context.Context) (*localserver.MySQL, error) { return localserver.StartMySQL(ctx, quickMySQL) })
	sharedMariaDB = shared(func(ctx context.Context) (*localserver.MySQL, error) {
		// With a binlog, an account without SUPER needs this to create triggers. The shared MySQL is left without it.
		settings := append(slices.Clone(quickMySQL.Settings), "log_bin_trust_function_creators=1")
		return localserver.StartMariaDB(ctx, localserver.Options{Settings: settings})
	})
)

// MySQL returns a new database on the shared MySQL server.
func MySQL(t testing.TB) *DB {
	t.Helper()
	return sharedMySQLDatabase(t, sharedMySQL(t))
}

// MariaDB returns a new database on the shared MariaDB server.
func MariaDB(t testing.TB) *DB {
	t.Helper()
	return sharedMySQLDatabase(t, sharedMariaDB(t))
}

// sharedMySQLDatabase drops the database with its test, since a search for triggers opens every table on the server.
func sharedMySQLDatabase(t testing.TB, s *localserver.MySQL) *DB {
	t.Helper()
	db := mysqlDatabase(t, s)
	t.Cleanup(func() {
		// A database that stays, as one with a prepared transaction does, only costs time.
		_ = db.Try("SET foreign_key_checks = 0, lock_wait_timeout = 1, innodb_lock_wait_timeout = 1; DROP DATABASE " + db.Name)
	})
	return db
}

// MySQLStarter is localserver.StartMySQL or localserver.StartMariaDB.
type MySQLStarter func(context.Context, localserver.Options) (*localserver.MySQL, error)

// PrivateMySQL returns a new database on a server of this test alone. Settings are written "name=value".
func PrivateMySQL(t testing.TB, start MySQLStarter, settings ...string) *DB {
	t.Helper()
	s, err := start(t.Context(), localserver.Options{Settings: settings})
	Own(t, s, err)
	return mysqlDatabase(t, s)
}

// OwnMySQL is a MySQL or MariaDB server that its test may stop, kill or freeze.
type OwnMySQL struct {
	*localserver.MySQL
	t testing.TB
}

// PrivateMySQLServer starts a server for this test alone, with the shared ones' settings and then these, written "name=value".
// It keeps a row binlog, and loses no commit when it is killed.
func PrivateMySQLServer(t testing.TB, start MySQLStarter, settings ...string) *OwnMySQL {
	t.Helper()
	s, err := start(t.Context(), localserver.Options{Settings: slices.Concat(quickMySQL.Settings, settings)})
	Own(t, s, err)
	return &OwnMySQL{MySQL: s, t: t}
}

// Database returns a new database on this server.
func (m *OwnMySQL) Database(t testing.TB) *DB {
	t.Helper()
	return mysqlDatabase(t, m.MySQL)
}

// Restart starts the server again on the same port and data, stopping it first if it runs.
func (m *OwnMySQL) Restart() {
	m.t.Helper()
	require.NoError(m.t, m.MySQL.Restart(m.t.Context()))
}

func mysqlDatabase(t testing.TB, s *localserver.MySQL) *DB {
	t.Helper()
	open := func(name string) *DB {
		return newSQLDB(t, name, s.URL(name), "mysql", "root@tcp("+s.Address+")/"+name+"?multiStatements=true")
	}
	name := databaseName()
	open("mysql").Exec("CREATE DATABASE " + name)
	return open(name)
}

// SQLite returns a new database in a temporary file.
func SQLite(t testing.TB) *DB {
	t.Helper()
	path := filepath.Join(folder(t), "test.db")
	db := newSQLDB(t, path, config.URL("sqlite://"+path), "sqlite", path+"?_pragma=busy_timeout(60000)&_pragma=synchronous(off)")
	db.Exec("VACUUM") // creates the file
	return db
}

// folder is like t.TempDir without the test's name, which may hold characters that mean something in a URL.
func folder(t testing.TB) string {
	t.Helper()
	path, err := os.MkdirTemp("", "tidings-sqlite-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(path)) })
	return path
}

// newSQLDB returns a database that is reached through database/sql.
func newSQLDB(t testing.TB, name string, url config.URL, driver, dataSource string) *DB {
	db := newDB(t, name, url, dial(driver, dataSource))
	db.driver, db.dataSource = driver, dataSource
	return db
}

type sqlConnection struct {
	pool *sql.DB
	conn *sql.Conn
}

func dial(driver, source string) func(context.Context) (connection, error) {
	return func(ctx context.Context) (connection, error) {
		pool, err := sql.Open(driver, source)
		if err != nil {
			return nil, err
		}
		conn, err := pool.Conn(ctx)
		if err != nil {
			return nil, errors.Join(err, pool.Close())
		}
		return sqlConnection{pool: pool, conn: conn}, nil
	}
}

func (c sqlConnection) exec(ctx context.Context, statements string) error {
	_, err := c.conn.ExecContext(ctx, statements)
	return err
}

func (c sqlConnection) query(ctx context.Context, query string) (all [][][]byte, err error) {
	rows, err := c.conn.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	for rows.Next() {
		values := make([]sql.NullString, len(columns))
		pointers := make([]any, len(columns))
		for i := range values {
			pointers[i] = &values[i]
		}
		if err := rows.Scan(pointers...); err != nil {
			return nil, err
		}
		row := make([][]byte, len(values))
		for i, value := range values {
			if value.Valid {
				row[i] = append([]byte{}, value.String...)
			}
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

func (c sqlConnection) close() {
	_ = c.conn.Close()
	_ = c.pool.Close()
}
