package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/source"
)

// Batch is one batch of the log.
type Batch struct {
	Number      int64
	ID          string
	Complete    bool
	Changes     int
	Entries     int
	Messages    int
	ScannedAt   time.Time
	LoggedAt    time.Time
	PublishedAt *time.Time
	NotifiedAt  *time.Time
	Position    source.Position
}

const batchQuery = `
	SELECT number, id, complete, changes, entries, messages, scanned_at, logged_at, published_at, notified_at, position
	FROM tidings_store.batch WHERE hub = ` + siteHub

// Batch returns one batch, or wire.ErrNotFound.
func (s Log) Batch(ctx context.Context, number int64) (Batch, error) {
	b, err := one[Batch](ctx, s.pool, batchQuery+` AND number = $2`, s.Name, number)
	return b, s.failed(err)
}

// Unpublished returns the first batches up to a number that the broker has yet to get.
func (s Log) Unpublished(ctx context.Context, upTo int64, limit int) ([]Batch, error) {
	batches, err := list[Batch](ctx, s.pool,
		batchQuery+` AND number <= $2 AND notified_at IS NULL AND published_at IS NULL ORDER BY number LIMIT $3`, s.Name, upTo, limit)
	return batches, s.failed(err)
}

// Unnotified returns the first or the last batch up to a number that is yet to be marked notified,
// or wire.ErrNotFound. The last is taken from those that are published.
func (s Log) Unnotified(ctx context.Context, upTo int64, last bool) (Batch, error) {
	order := ` ORDER BY number LIMIT 1`
	if last {
		order = ` AND published_at IS NOT NULL ORDER BY number DESC LIMIT 1`
	}
	b, err := one[Batch](ctx, s.pool, batchQuery+` AND number <= $2 AND notified_at IS NULL`+order, s.Name, upTo)
	return b, s.failed(err)
}

// Outbound returns what a batch publishes.
func (s Log) Outbound(ctx context.Context, number int64) (messages []Message, markers []byte, err error) {
	var b pgx.Batch
	b.Queue(`
		SELECT batch, part, entity, rtrim(scope, '/'), entries, size, body FROM tidings_store.message
		WHERE hub = `+siteHub+` AND batch = $2 ORDER BY scope, part`, s.Name, number).Query(func(rows pgx.Rows) (err error) {
		messages, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Message])
		return err
	})
	b.Queue(`SELECT markers FROM tidings_store.batch WHERE hub = `+siteHub+` AND number = $2`, s.Name, number).
		QueryRow(func(row pgx.Row) error { return row.Scan(&markers) })
	err = s.pool.SendBatch(ctx, &b).Close()
	return messages, markers, s.failed(err)
}

// SetPublished records that the broker has a batch. Its markers are of no more use.
func (s Log) SetPublished(ctx context.Context, number int64) error {
	_, err := s.pool.Exec(ctx, `
		UPDATE tidings_store.batch SET published_at = now(), markers = NULL
		WHERE hub = `+siteHub+` AND number = $2 AND published_at IS NULL`, s.Name, number)
	return s.failed(err)
}

// SetNotified records that the source knows of every batch up to a number, and counts the new ones.
func (s Log) SetNotified(ctx context.Context, upTo int64) (int, error) {
	tag, err := s.pool.Exec(ctx, `
		UPDATE tidings_store.batch SET notified_at = now()
		WHERE hub = `+siteHub+` AND number <= $2 AND notified_at IS NULL`, s.Name, upTo)
	return int(tag.RowsAffected()), s.failed(err)
}

// Receipts holds the rversions that one batch published for one entity. Only the hub reads the body.
type Receipts struct {
	Entity int32
	Batch  int64
	Body   []byte
}

// Receipts returns a few of the receipts of published batches up to a number: those of that very
// batch first, then those that have waited the longest for another try.
func (s Log) Receipts(ctx context.Context, upTo int64, limit int) ([]Receipts, error) {
	found, err := list[Receipts](ctx, s.pool, `
		SELECT r.entity, r.batch, r.body FROM tidings_store.receipt r
		JOIN tidings_store.entity e ON e.id = r.entity
		LEFT JOIN tidings_store.batch b ON b.hub = e.hub AND b.number = r.batch
		WHERE e.hub = `+siteHub+` AND r.batch <= $2 AND (b.published_at IS NOT NULL OR b.number IS NULL)
		ORDER BY r.batch = $2 DESC, r.tried_at LIMIT $3`, s.Name, upTo, limit)
	return found, s.failed(err)
}

// KeepReceipts replaces receipts with those that are left, and deletes them when the body is nil.
func (s Log) KeepReceipts(ctx context.Context, r Receipts) (err error) {
	if r.Body == nil {
		_, err = s.pool.Exec(ctx, `DELETE FROM tidings_store.receipt WHERE entity = $1 AND batch = $2`, r.Entity, r.Batch)
	} else {
		_, err = s.pool.Exec(ctx, `UPDATE tidings_store.receipt SET body = $3, tried_at = now() WHERE entity = $1 AND batch = $2`, r.Entity, r.Batch, r.Body)
	}
	return s.failed(err)
}
