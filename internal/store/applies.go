package store

import (
	"context"
	"time"
)

// Applies is the history of what each subscriber has written.
type Applies struct{ handle }

// Applies returns the handle for the site's history of Applies.
func (s Site) Applies() Applies { return Applies{handle: s.handle()} }

// Applied is what one Apply did: it took a subscriber past the batches after After, up to Last.
type Applied struct {
	At                       time.Time
	After, Last              int64
	Loading                  bool
	Written, Removed, Parked int
}

// Save adds to a subscriber's history, and deletes up to 100 of its rows that are older than keep.
func (h Applies) Save(ctx context.Context, subscriber string, a Applied, keep time.Duration) error {
	_, err := h.pool.Exec(ctx, `
		WITH expired AS (
			DELETE FROM tidings_store.applied WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM tidings_store.applied WHERE site = $1 AND subscriber = $2 AND applied_at < now() - $9::interval
				ORDER BY applied_at LIMIT 100))
		)
		INSERT INTO tidings_store.applied (site, subscriber, after_batch, last_batch, loading, written, removed, parked)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`, h.site, subscriber, a.After, a.Last, a.Loading, a.Written, a.Removed, a.Parked, keep)
	return h.wrap(err)
}

// OfBatch returns the latest Apply that brought a subscriber a batch or a load that included it,
// or wire.ErrNotFound.
func (h Applies) OfBatch(ctx context.Context, subscriber string, batch int64) (Applied, error) {
	a, err := queryOne[Applied](ctx, h.pool, `
		SELECT applied_at, after_batch, last_batch, loading, written, removed, parked FROM tidings_store.applied
		WHERE site = $1 AND subscriber = $2 AND after_batch < $3 AND last_batch >= $3 ORDER BY applied_at DESC LIMIT 1`,
		h.site, subscriber, batch)
	return a, h.wrap(err)
}

// Latest returns a subscriber's latest Applies.
func (h Applies) Latest(ctx context.Context, subscriber string, limit int) ([]Applied, error) {
	applies, err := queryAll[Applied](ctx, h.pool, `
		SELECT applied_at, after_batch, last_batch, loading, written, removed, parked FROM tidings_store.applied
		WHERE site = $1 AND subscriber = $2 ORDER BY applied_at DESC LIMIT $3`, h.site, subscriber, limit)
	return applies, h.wrap(err)
}

// Totals counts the records that some subscribers have "written" and "removed" since a time.
func (h Applies) Totals(ctx context.Context, subscribers []string, since time.Time, span time.Duration) ([]Total, error) {
	totals, err := queryAll[Total](ctx, h.pool, `
		SELECT at, kind, n FROM (
			SELECT date_bin($4, applied_at, $3) AS at, sum(written) AS written, sum(removed) AS removed FROM tidings_store.applied
			WHERE site = $1 AND subscriber = ANY ($2) AND applied_at >= $3 GROUP BY 1
		) a, LATERAL (VALUES ('written', written), ('removed', removed)) k (kind, n)`, h.site, subscribers, since, span)
	return totals, h.wrap(err)
}
