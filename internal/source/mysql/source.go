// Package mysql captures changes in MySQL 8.4 and MariaDB 10.11 with row triggers and a work table, or from the binary log.
package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	driver "github.com/go-sql-driver/mysql"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// sqlMode is lenient for two reasons: a key may be any date that its table accepts, and a trigger keeps the mode that it
// was created in, where a strict one would turn its warnings into failures of the application's write.
const sqlMode = "'ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'"

// hubVariable is set in the hub's sessions. It lets the triggers tell the hub's acknowledgement from an
// application's update that adds 1 to rversion.
const hubVariable = "@tidings_hub"

// The server's error numbers.
const (
	errDatabaseDenied = 1044
	errAccessDenied   = 1045
	errNoDatabase     = 1049
	errShutdown       = 1053
	errNoGrant        = 1141
	errTableDenied    = 1142
	errColumnDenied   = 1143
	errNoTable        = 1146
	errLockWait       = 1205
	errDeadlock       = 1213
	errNeedsPrivilege = 1227
	errInterrupted    = 1317
	errNoTrigger      = 1360
	errRoutineDenied  = 1370
	errNeedsSuper     = 1419
	errKilled         = 1927
)

// Source is one MySQL or MariaDB database.
type Source struct {
	db       *sql.DB
	database string
	hub      string
	capture  config.Capture
	needed   triggerCache
	binlog   *binlogAccess
}

var _ source.Source = (*Source)(nil)

// New returns a source without connecting yet.
func New(options source.Options) (*Source, error) {
	cfg, err := mysqldb.Config(options.URL)
	if err != nil {
		return nil, err
	}
	cfg.Params["sql_mode"] = sqlMode
	cfg.Params[hubVariable] = "1"
	cfg.Params["sql_quote_show_create"] = "1"
	cfg.Params["lock_wait_timeout"] = "1" // a waiting CREATE TRIGGER holds up every writer behind it
	db, err := mysqldb.Pool(cfg)
	if err != nil {
		return nil, err
	}
	return &Source{db: db, database: cfg.DBName, hub: options.Hub, capture: options.Capture, binlog: newBinlogAccess(cfg)}, nil
}

// Close closes the connections.
func (s *Source) Close() { _ = s.db.Close() }

// write runs a transaction under READ COMMITTED, which takes no gap lock for an insert to wait on.
func (s *Source) write(ctx context.Context, do func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// view runs a transaction that locks no row and sees the database as of its first read. It is not
// declared READ ONLY, which a proxy would send to a replica.
func (s *Source) view(ctx context.Context, do func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	return do(tx)
}

// forEachRow scans every row of a query into the same destinations, and calls onRow after each.
func forEachRow(ctx context.Context, q mysqldb.Querier, query string, destinations []any, onRow func() error) error {
	rows, err := q.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := rows.Scan(destinations...); err != nil {
			return err
		}
		if err := onRow(); err != nil {
			return err
		}
	}
	return rows.Err()
}

func affected(result sql.Result, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	n, err := result.RowsAffected()
	return int(n), err
}

// classifyError turns the server's error for an entity's statement into a BrokenError. It returns a failure of the connection
// or of the transaction unchanged.
func classifyError(err error) error {
	serverErr, ok := errors.AsType[*driver.MySQLError](err)
	if !ok {
		return err
	}
	switch serverErr.Number {
	case errShutdown, errInterrupted, errKilled, errDeadlock:
		return err
	case errLockWait:
		return source.Broken("a table is locked; reading resumes when the lock is released")
	case errDatabaseDenied, errTableDenied, errColumnDenied:
		return source.Broken("%s; grant SELECT on it", serverErr.Message)
	}
	return source.Broken("%s; correct the table or the definition, and run tidings apply", describeServerError(serverErr))
}

// describeServerError keeps the server's message only if it is about the statement's text. Other messages may quote a value.
func describeServerError(serverErr *driver.MySQLError) string {
	const ambiguousColumn, definitionChanged, columnCount = 1052, 1412, 1353
	switch n := serverErr.Number; {
	case string(serverErr.SQLState[:2]) == "42", n == ambiguousColumn, n == definitionChanged, n == columnCount:
		return serverErr.Message
	}
	return fmt.Sprintf("the server answered with error %d (SQLSTATE %s)", serverErr.Number, serverErr.SQLState[:])
}
