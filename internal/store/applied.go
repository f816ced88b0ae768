package store

import (
	"context"
	"time"
)

// Applied is what one Apply did: it took a subscriber past the batches after After, up to Last.
type Applied struct {
	At                       time.Time
	After, Last              int64
	Loading                  bool
	Written, Removed, Parked int
}

// Save adds to a subscriber's history, and drops a little of what is older than keep.
func (s Applies) Save(ctx context.Context, subscriber string, a Applied, keep time.Duration) error {
	_, err := s.pool.Exec(ctx, `
		WITH expired AS (
			DELETE FROM tidings_store.applied WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM tidings_store.applied WHERE site = $1 AND subscriber = $2 AND applied_at < now() - $9::interval
				ORDER BY applied_at LIMIT 100))
		)
		INSERT INTO tidings_store.applied (site, subscriber, after_batch, last_batch, loading, written, removed, parked)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`, s.Name, subscriber, a.After, a.Last, a.Loading, a.Written, a.Removed, a.Parked, keep)
	return s.failed(err)
}

// OfBatch returns the latest Apply that brought a subscriber a batch or a load that included it,
// or wire.ErrNotFound.
func (s Applies) OfBatch(ctx context.Context, subscriber string, batch int64) (Applied, error) {
	a, err := one[Applied](ctx, s.pool, `
		SELECT applied_at, after_batch, last_batch, loading, written, removed, parked FROM tidings_store.applied
		WHERE site = $1 AND subscriber = $2 AND after_batch < $3 AND last_batch >= $3 ORDER BY applied_at DESC LIMIT 1`, s.Name, subscriber, batch)
	return a, s.failed(err)
}
