package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/source"
)

// Log is the hub's batches and their messages.
type Log struct{ handle }

// Log returns the handle for the site's log.
func (s Site) Log() Log { return Log{handle: s.handle()} }

// Batch is one batch of the log, without its messages.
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
func (h Log) Batch(ctx context.Context, number int64) (Batch, error) {
	b, err := queryOne[Batch](ctx, h.pool, batchQuery+` AND number = $2`, h.site, number)
	return b, h.wrap(err)
}

// Unpublished returns the first batches up to a number that the broker has yet to get.
func (h Log) Unpublished(ctx context.Context, upTo int64, limit int) ([]Batch, error) {
	batches, err := queryAll[Batch](ctx, h.pool,
		batchQuery+` AND number <= $2 AND notified_at IS NULL AND published_at IS NULL ORDER BY number LIMIT $3`, h.site, upTo, limit)
	return batches, h.wrap(err)
}

// FirstUnnotified returns the first batch up to a number that is yet to be marked notified, or wire.ErrNotFound.
func (h Log) FirstUnnotified(ctx context.Context, upTo int64) (Batch, error) {
	b, err := queryOne[Batch](ctx, h.pool, batchQuery+` AND number <= $2 AND notified_at IS NULL ORDER BY number LIMIT 1`, h.site, upTo)
	return b, h.wrap(err)
}

// LastUnnotified returns the last published batch up to a number that is yet to be marked notified, or wire.ErrNotFound.
func (h Log) LastUnnotified(ctx context.Context, upTo int64) (Batch, error) {
	b, err := queryOne[Batch](ctx, h.pool,
		batchQuery+` AND number <= $2 AND notified_at IS NULL AND published_at IS NOT NULL ORDER BY number DESC LIMIT 1`, h.site, upTo)
	return b, h.wrap(err)
}

// Outbound returns the messages and the encoded markers that a batch publishes.
func (h Log) Outbound(ctx context.Context, number int64) (messages []Message, markers []byte, err error) {
	var b pgx.Batch
	b.Queue(`
		SELECT batch, part, entity, rtrim(scope, '/'), entries, size, body FROM tidings_store.message
		WHERE hub = `+siteHub+` AND batch = $2 ORDER BY scope, part`, h.site, number).Query(func(rows pgx.Rows) (err error) {
		messages, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (Message, error) {
			m, err := pgx.RowToStructByPos[Message](row)
			if err != nil {
				return m, err
			}
			m.Body, err = decompress(m.Body)
			return m, err
		})
		return err
	})
	b.Queue(`SELECT markers FROM tidings_store.batch WHERE hub = `+siteHub+` AND number = $2`, h.site, number).
		QueryRow(func(row pgx.Row) error { return row.Scan(&markers) })
	err = h.pool.SendBatch(ctx, &b).Close()
	return messages, markers, h.wrap(err)
}

// SetPublished records that the broker has a batch. It drops the markers, which are no longer needed.
func (h Log) SetPublished(ctx context.Context, number int64) error {
	_, err := h.pool.Exec(ctx, `
		UPDATE tidings_store.batch SET published_at = now(), markers = NULL
		WHERE hub = `+siteHub+` AND number = $2 AND published_at IS NULL`, h.site, number)
	return h.wrap(err)
}

// SetNotified records that the source knows of every batch up to a number, and counts the new ones.
func (h Log) SetNotified(ctx context.Context, upTo int64) (int, error) {
	tag, err := h.pool.Exec(ctx, `
		UPDATE tidings_store.batch SET notified_at = now()
		WHERE hub = `+siteHub+` AND number <= $2 AND notified_at IS NULL`, h.site, upTo)
	return int(tag.RowsAffected()), h.wrap(err)
}

// Receipts holds the rversions that one batch published for one entity. Only the hub reads the body.
type Receipts struct {
	Entity int32
	Batch  int64
	Body   []byte
}

// Receipts returns a few of the receipts of published batches up to a number: those of that very
// batch first, then those that have waited the longest for another try.
func (h Log) Receipts(ctx context.Context, upTo int64, limit int) ([]Receipts, error) {
	found, err := queryAll[Receipts](ctx, h.pool, `
		SELECT r.entity, r.batch, r.body FROM tidings_store.receipt r
		JOIN tidings_store.entity e ON e.id = r.entity
		LEFT JOIN tidings_store.batch b ON b.hub = e.hub AND b.number = r.batch
		WHERE e.hub = `+siteHub+` AND r.batch <= $2 AND (b.published_at IS NOT NULL OR b.number IS NULL)
		ORDER BY r.batch = $2 DESC, r.tried_at LIMIT $3`, h.site, upTo, limit)
	return found, h.wrap(err)
}

// UpdateReceipts stores the receipts that are still to be acknowledged. A nil body says that none is left.
func (h Log) UpdateReceipts(ctx context.Context, r Receipts) error {
	if r.Body == nil {
		_, err := h.pool.Exec(ctx, `DELETE FROM tidings_store.receipt WHERE entity = $1 AND batch = $2`, r.Entity, r.Batch)
		return h.wrap(err)
	}
	_, err := h.pool.Exec(ctx,
		`UPDATE tidings_store.receipt SET body = $3, tried_at = now() WHERE entity = $1 AND batch = $2`, r.Entity, r.Batch, r.Body)
	return h.wrap(err)
}

// Batches returns the batches before a number, newest first.
func (h Log) Batches(ctx context.Context, before int64, limit int) ([]Batch, error) {
	batches, err := queryAll[Batch](ctx, h.pool, batchQuery+` AND number > 0 AND number < $2 ORDER BY number DESC LIMIT $3`,
		h.site, before, limit)
	return batches, h.wrap(err)
}

// BatchScopes is a batch with the scopes of its messages.
type BatchScopes struct {
	Batch  int64
	ID     string
	Scopes []string
	Shared []string // those with messages of shared entities
}

// BatchScopes returns the batches from first to last, in order. The first comes without its scopes.
func (h Log) BatchScopes(ctx context.Context, first, last int64, shared []string) ([]BatchScopes, error) {
	batches, err := queryAll[BatchScopes](ctx, h.pool, `
		SELECT number, id, m.scopes, m.shared FROM tidings_store.batch b CROSS JOIN LATERAL (
			SELECT array_agg(DISTINCT rtrim(scope, '/')) AS scopes,
				array_agg(DISTINCT rtrim(scope, '/')) FILTER (WHERE entity = ANY ($4)) AS shared
			FROM tidings_store.message WHERE hub = b.hub AND batch = b.number AND b.number > $2
		) m WHERE hub = `+siteHub+` AND number BETWEEN $2 AND $3 ORDER BY number`, h.site, first, last, shared)
	return batches, h.wrap(err)
}
