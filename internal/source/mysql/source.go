// Package mysql captures changes in MySQL 8.4 and MariaDB 10.11 with row triggers and a work table.
package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	driver "github.com/go-sql-driver/mysql"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// sqlMode is lenient, so that a key may hold any date that its table does, and no warning in a
// trigger, which keeps the mode that it was made in, fails the application's write.
const sqlMode = "'ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'"

// hubVariable is set in the hub's sessions. It tells the triggers an acknowledgement from an
// application that adds 1 to rversion.
const hubVariable = "@tidings_hub"

// The server's error numbers.
const (
	errDatabaseDenied = 1044
	errAccessDenied   = 1045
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
}

var _ source.Source = (*Source)(nil)

// New returns a source without connecting yet.
func New(options source.Options) (*Source, error) {
	cfg, err := mysqldb.Config(options.URL)
	if err != nil {
		return nil, err
	}
	cfg.Params["sql_mode"], cfg.Params[hubVariable] = sqlMode, "1"
	cfg.Params["lock_wait_timeout"] = "1" // a waiting CREATE TRIGGER holds up every writer behind it
	db, err := mysqldb.Pool(cfg)
	if err != nil {
		return nil, err
	}
	return &Source{db: db, database: cfg.DBName, hub: options.Hub}, nil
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

// each scans every row of a query into the same places, and calls then after each.
func each(ctx context.Context, q mysqldb.Querier, query string, places []any, then func() error) error {
	rows, err := q.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := rows.Scan(places...); err != nil {
			return err
		}
		if err := then(); err != nil {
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

// blame turns the server's refusal of an entity's statement into a BrokenError. A failure of the
// connection or of the transaction stays as it is.
func blame(err error) error {
	refusal, ok := errors.AsType[*driver.MySQLError](err)
	if !ok {
		return err
	}
	switch refusal.Number {
	case errShutdown, errInterrupted, errKilled, errDeadlock:
		return err
	case errLockWait:
		return source.Broken("a table is locked; reading resumes when the lock is released")
	case errDatabaseDenied, errTableDenied, errColumnDenied:
		return source.Broken("%s; grant SELECT on it", refusal.Message)
	}
	return source.Broken("%s; mend the table or the definition, and run tidings apply", describeRefusal(refusal))
}

// describeRefusal keeps the server's words only where they are about the statement. Those of other
// classes may quote a value.
func describeRefusal(refusal *driver.MySQLError) string {
	const ambiguousColumn, definitionChanged, columnCount = 1052, 1412, 1353
	switch n := refusal.Number; {
	case string(refusal.SQLState[:2]) == "42", n == ambiguousColumn, n == definitionChanged, n == columnCount:
		return refusal.Message
	}
	return fmt.Sprintf("the server answered with error %d (SQLSTATE %s)", refusal.Number, refusal.SQLState[:])
}
