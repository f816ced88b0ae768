// Package store keeps tidings' own state in PostgreSQL: revisions, each hub's records and message
// log, and what the running processes report.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/pgdb"
)

// Store is safe for concurrent use by any number of processes.
type Store struct {
	KeyFile string // holds the key to the revisions; empty for the default

	pool *pgdb.DB
	url  config.URL

	layouts sync.Map // from shapeKey to layout
}

// New prepares a pool, and does not connect yet.
func New(url config.URL) (*Store, error) {
	pool, err := pgdb.Open(url, "store", 10)
	if err != nil {
		return nil, err
	}
	return &Store{pool: pool, url: url}, nil
}

// Close waits for the queries under way.
func (s *Store) Close() { s.pool.Close() }

// Ping tries the connection.
func (s *Store) Ping(ctx context.Context) error { return s.wrap(s.pool.Ping(ctx)) }

// wrap adds the store's address to an error. It returns nil for nil.
func (s *Store) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("store %s: %w", s.url, err)
}

// The bulk queries must use their indexes whatever the statistics say, since a first load grows the
// tables faster than they are analysed. The timeout frees the locks of a frozen process.
const tuning = `; SET LOCAL jit = off; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
	SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL idle_in_transaction_session_timeout = '15s'`

var (
	writeTx    = pgx.TxOptions{BeginQuery: pgdb.BeginWrite + "; SET LOCAL synchronous_commit = on" + tuning}
	snapshotTx = pgx.TxOptions{BeginQuery: pgdb.BeginSnapshotRead + tuning}
)

// querier is a pool or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// queryAll runs a query whose columns are the fields of T, in order.
func queryAll[T any](ctx context.Context, q querier, sql string, args ...any) ([]T, error) {
	rows, _ := q.Query(ctx, sql, args...)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

// queryOne is list for a single row. It returns wire.ErrNotFound when there is none.
func queryOne[T any](ctx context.Context, q querier, sql string, args ...any) (T, error) {
	rows, _ := q.Query(ctx, sql, args...)
	row, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[T])
	if errors.Is(err, pgx.ErrNoRows) {
		err = wire.ErrNotFound
	}
	return row, err
}

// column returns one value of each row, as an array for unnest.
func column[Row, Value any](rows []Row, value func(Row) Value) []Value {
	values := make([]Value, len(rows))
	for i, row := range rows {
		values[i] = value(row)
	}
	return values
}

// NewID returns a random name for an epoch, a batch or a site.
func NewID() string { return strings.ToLower(rand.Text()[:12]) }

func copyRows[T any](ctx context.Context, tx pgx.Tx, table string, columns []string, items []T, row func(T) []any) error {
	if len(items) == 0 {
		return nil
	}
	_, err := tx.CopyFrom(ctx, pgx.Identifier{"tidings_store", table}, columns,
		pgx.CopyFromSlice(len(items), func(i int) ([]any, error) { return row(items[i]), nil }))
	return err
}

func timeOrZero(t *time.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return *t
}

func nullIfZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return new(value)
}
