package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

// Batches returns the batches before a number, newest first.
func (s Log) Batches(ctx context.Context, before int64, limit int) ([]Batch, error) {
	batches, err := list[Batch](ctx, s.pool, batchQuery+` AND number > 0 AND number < $2 ORDER BY number DESC LIMIT $3`, s.Name, before, limit)
	return batches, s.failed(err)
}

// Spot is a place in the log, read backwards: before a message, or with a Part of 0 after a whole batch.
type Spot struct {
	Batch int64
	Scope wire.Scope
	Part  int
}

// Sieve chooses messages.
type Sieve struct {
	Scope  wire.Scope
	Entity string // or any, if empty
	Holds  string // text that the body must have
}

// Sighting is a message that a search has passed.
type Sighting struct {
	Spot
	LoggedAt  time.Time
	Published bool
	Body      []byte // nil unless the sieve chose it
}

// Sight returns the next messages within the sieve's scope of some batches, going back from a spot. It
// also returns those that the sieve does not choose, so that the limit bounds the work.
func (v *View) Sight(ctx context.Context, batches []int64, from Spot, sieve Sieve, limit int) ([]Sighting, error) {
	if from.Part == 0 {
		from.Batch++ // which is not among the batches
	}
	return list[Sighting](ctx, v.tx, `
		SELECT number, rtrim(scope, '/'), part, logged_at, published_at IS NOT NULL,
			CASE WHEN $8 IN ('', entity) THEN (SELECT body FROM tidings_store.message WHERE ctid = address AND position($9::bytea IN body) > 0) END
		FROM (
			SELECT b.number, b.logged_at, b.published_at, m.* FROM (
				SELECT number, logged_at, published_at FROM tidings_store.batch WHERE hub = $1 AND number = ANY ($2) ORDER BY number DESC OFFSET 0
			) b CROSS JOIN LATERAL (
				SELECT scope, part, entity, ctid AS address FROM tidings_store.message
				WHERE hub = $1 AND batch = b.number AND scope >= $6 AND scope < $7
					AND (scope, part) < (CASE b.number WHEN $3 THEN $4::text ELSE $7 END, $5)
				ORDER BY scope DESC, part DESC LIMIT $10
			) m ORDER BY b.number DESC, m.scope DESC, m.part DESC LIMIT $10
		) m ORDER BY number DESC, scope DESC, part DESC`,
		v.Head.Hub, batches, from.Batch, stored(from.Scope), from.Part, stored(sieve.Scope), past(sieve.Scope), sieve.Entity, []byte(sieve.Holds), limit)
}

// Get returns a record as it was last published in each scope within one, tombstones left out.
func (s Records) Get(ctx context.Context, entity int32, key wire.Key, within wire.Scope) ([]*Record, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT rtrim(scope, '/'), version, op, type, shape, ref, data FROM tidings_store.record
		WHERE entity = $1 AND key = $2 AND starts_with(scope, $3) AND digest IS NOT NULL ORDER BY scope`, entity, key.String(), stored(within))
	records, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*Record, error) {
		r := &Record{Entity: entity, Key: key.String()}
		return r, row.Scan(&r.Scope, &r.Version, &r.Op, &r.Type, &r.Schema, &r.Ref, &r.Data)
	})
	return records, s.failed(err)
}

// Latest returns a subscriber's latest Applies.
func (s Applies) Latest(ctx context.Context, subscriber string, limit int) ([]Applied, error) {
	applies, err := list[Applied](ctx, s.pool, `
		SELECT applied_at, after_batch, last_batch, loading, written, removed, parked FROM tidings_store.applied
		WHERE site = $1 AND subscriber = $2 ORDER BY applied_at DESC LIMIT $3`, s.Name, subscriber, limit)
	return applies, s.failed(err)
}

// List returns some subscribers' runs of verify, newest first.
func (s Verifications) List(ctx context.Context, subscribers []string, skip, limit int) ([]Verification, error) {
	runs, err := list[Verification](ctx, s.pool,
		verificationQuery+` AND subscriber = ANY ($2) ORDER BY finished_at DESC OFFSET $3 LIMIT $4`, s.Name, subscribers, skip, limit)
	return runs, s.failed(err)
}

// Authorship says who saved a revision, and when.
type Authorship struct {
	Number int
	At     time.Time
	Author string
}

// List returns the revisions before a number, newest first.
func (s Revisions) List(ctx context.Context, before int64, limit int) ([]Authorship, error) {
	all, err := list[Authorship](ctx, s.pool, `
		SELECT number, applied_at, author FROM tidings_store.revision WHERE site = $1 AND number < $2::bigint ORDER BY number DESC LIMIT $3`,
		s.Name, before, limit)
	return all, s.failed(err)
}

// Definitions returns those of any revision, or wire.ErrNotFound. With ErrNoKey it returns only their names.
func (s Revisions) Definitions(ctx context.Context, number int64) (config.Definitions, error) {
	row, err := one[struct{ Body []byte }](ctx, s.pool, `SELECT body FROM tidings_store.revision WHERE site = $1 AND number = $2::bigint`, s.Name, number)
	if err != nil {
		return config.Definitions{}, s.failed(err)
	}
	rev, err := s.decodeRevision(int(number), row.Body)
	return rev.Definitions, s.failed(err)
}
