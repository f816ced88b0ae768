package pgdb

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// DB is a pool whose statements run under pinned settings. A statement outside a transaction is sent in one
// round trip with those settings.
type DB struct{ pool *pgxpool.Pool }

// Close waits for the connections that are in use.
func (db *DB) Close() {
	spares.remove(db.pool)
	db.pool.Close()
}

// Ping tries a connection.
func (db *DB) Ping(ctx context.Context) error { return briefly(db.pool.Ping(ctx)) }

// Acquire returns a bare connection. The caller pins its settings, with BeginWrite or one of its siblings.
func (db *DB) Acquire(ctx context.Context) (*pgxpool.Conn, error) {
	conn, err := db.pool.Acquire(ctx)
	return conn, briefly(err)
}

// Begin starts a transaction with BeginWrite.
func (db *DB) Begin(ctx context.Context) (pgx.Tx, error) {
	return db.BeginTx(ctx, pgx.TxOptions{BeginQuery: BeginWrite})
}

// BeginTx starts a transaction whose BeginQuery opens with BeginWrite or one of its siblings.
func (db *DB) BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error) {
	tx, err := db.pool.BeginTx(ctx, options)
	return tx, briefly(err)
}

// SendBatch runs the statements in one transaction.
func (db *DB) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	var pinned pgx.Batch
	for _, sql := range batchPrelude {
		pinned.Queue(sql)
	}
	pinned.QueuedQueries = slices.Concat(pinned.QueuedQueries, b.QueuedQueries)
	results := db.pool.SendBatch(ctx, &pinned)
	for range batchPrelude {
		_, err := results.Exec() // every later call returns the error again
		if _, unconnected := errors.AsType[*pgconn.ConnectError](err); unconnected {
			return unsentBatch{BatchResults: results, err: briefly(err)}
		}
	}
	return results
}

func (db *DB) send(ctx context.Context, sql string, args []any) pgx.BatchResults {
	var b pgx.Batch
	b.Queue(sql, args...)
	return db.SendBatch(ctx, &b)
}

// Exec runs one statement.
func (db *DB) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	results := db.send(ctx, sql, args)
	tag, err := results.Exec()
	closeErr := results.Close()
	if err != nil {
		return tag, err
	}
	return tag, closeErr
}

// Query runs one statement. Its rows report any error too, and keep a connection until they end or are closed.
func (db *DB) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	results := db.send(ctx, sql, args)
	rows, err := results.Query()
	if err != nil {
		_ = results.Close() // it would repeat err
	}
	return &batchRows{Rows: rows, results: results}, err
}

// QueryRow runs one statement, whose first row the caller must scan.
func (db *DB) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return batchRow{results: db.send(ctx, sql, args)}
}

// batchRows ends its batch with its last row, so that Err covers the commit.
type batchRows struct {
	pgx.Rows
	results  pgx.BatchResults
	closeErr error
}

func (r *batchRows) Next() bool {
	if r.Rows.Next() {
		return true
	}
	r.Close()
	return false
}

func (r *batchRows) Close() {
	r.Rows.Close()
	if r.results != nil {
		r.closeErr = r.results.Close()
		r.results = nil
	}
}

func (r *batchRows) Err() error {
	if err := r.Rows.Err(); err != nil {
		return err
	}
	return r.closeErr
}

type batchRow struct{ results pgx.BatchResults }

func (r batchRow) Scan(into ...any) error {
	err := r.results.QueryRow().Scan(into...)
	if closeErr := r.results.Close(); closeErr != nil {
		return closeErr
	}
	return err
}
