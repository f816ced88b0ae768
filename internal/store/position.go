package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

const (
	// PositionInterval is how often the position of a consumer that has nothing new is saved.
	PositionInterval = time.Minute

	// SilentAfter is how long a running consumer may go unseen: an interval, the longest wait, and some slack.
	SilentAfter = 4 * time.Minute

	// KeepPositions is how long a consumer that has gone is remembered.
	KeepPositions = 30 * 24 * time.Hour
)

// Position is where a consumer of the feed says that it stands.
type Position struct {
	Grant    string
	Consumer string
	Scope    wire.Scope
	Epoch    string
	Batch    int64
	Loading  bool
	Parked   int
	SeenAt   time.Time
}

// SavePositions writes any number of positions in one statement. A later one that another process saved stays.
func (s Consumers) SavePositions(ctx context.Context, positions []Position) error {
	var (
		grants, consumers, scopes, epochs []string
		batches, parked                   []int64
		loading                           []bool
		seen                              []time.Time
	)
	for _, p := range positions {
		grants, consumers, scopes, epochs = append(grants, p.Grant), append(consumers, p.Consumer), append(scopes, stored(p.Scope)), append(epochs, p.Epoch)
		batches, loading, parked, seen = append(batches, p.Batch), append(loading, p.Loading), append(parked, int64(p.Parked)), append(seen, p.SeenAt)
	}
	_, err := s.pool.Exec(ctx, `
		INSERT INTO tidings_store.position AS p
		SELECT `+siteHub+`, * FROM unnest($2::text[], $3::text[], $4::text[], $5::text[], $6::bigint[], $7::boolean[], $8::bigint[], $9::timestamptz[])
		ORDER BY 2, 3
		ON CONFLICT (hub, grant_name, consumer) DO UPDATE
		SET (scope, epoch, batch, loading, parked, seen_at) = (excluded.scope, excluded.epoch, excluded.batch, excluded.loading, excluded.parked, excluded.seen_at)
		WHERE p.seen_at < excluded.seen_at`, s.Name, grants, consumers, scopes, epochs, batches, loading, parked, seen)
	return s.failed(err)
}

// Prune forgets the consumers that have not been seen for KeepPositions.
func (s Consumers) Prune(ctx context.Context) error {
	_, err := s.pool.Exec(ctx, `DELETE FROM tidings_store.position WHERE hub = `+siteHub+` AND seen_at < now() - $2::interval`, s.Name, KeepPositions)
	return s.failed(err)
}

// Consumer is a position as the log sees it. Batch is the head if nothing has touched the scope since.
type Consumer struct {
	Position
	Waiting *time.Time // when the oldest batch that it lacks was made
}

// List returns every consumer's. It looks only a little way for the first batch that one lacks, and
// beyond that takes the scope's latest batch or, for a silent consumer, the time that it was last seen.
func (s Consumers) List(ctx context.Context) ([]Consumer, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT grant_name, consumer, rtrim(p.scope, '/'), p.epoch, CASE WHEN afresh OR behind THEN p.batch ELSE h.head END, afresh, parked, seen_at,
			CASE WHEN behind AND NOT afresh THEN coalesce(
				(SELECT scanned_at FROM tidings_store.batch b
				 WHERE b.hub = h.id AND number > p.batch AND number <= least(t.batch, p.batch + 20) AND EXISTS (
					SELECT FROM tidings_store.message m WHERE m.hub = h.id AND m.batch = b.number AND m.scope >= p.scope
					AND m.scope < CASE p.scope WHEN '' THEN $3 ELSE left(p.scope, -1) || '0' END OFFSET 0)
				 ORDER BY number LIMIT 1),
				least((SELECT scanned_at FROM tidings_store.batch WHERE hub = h.id AND number = t.batch),
				      CASE WHEN seen_at < now() - $2::interval THEN seen_at END),
				seen_at) END
		FROM tidings_store.hub h
		JOIN tidings_store.position p ON p.hub = h.id
		LEFT JOIN tidings_store.tip t ON t.hub = h.id AND t.scope = p.scope
		CROSS JOIN LATERAL (SELECT p.loading OR p.epoch <> h.epoch AS afresh, coalesce(t.batch > p.batch, false) AS behind) x
		WHERE h.site = $1 ORDER BY grant_name, consumer`, s.Name, SilentAfter, past(""))
	standings, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Consumer])
	return standings, s.failed(err)
}

// BatchScopes is a batch with the scopes of its messages.
type BatchScopes struct {
	Batch  int64
	ID     string
	Scopes []string
}

// BatchScopes returns the batches from first to last, in order. The first comes without its scopes.
func (s Log) BatchScopes(ctx context.Context, first, last int64) ([]BatchScopes, error) {
	batches, err := list[BatchScopes](ctx, s.pool, `
		SELECT number, id, ARRAY(SELECT DISTINCT rtrim(scope, '/') FROM tidings_store.message WHERE hub = b.hub AND batch = b.number AND b.number > $2)
		FROM tidings_store.batch b WHERE hub = `+siteHub+` AND number BETWEEN $2 AND $3 ORDER BY number`, s.Name, first, last)
	return batches, s.failed(err)
}
