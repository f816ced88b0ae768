package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// Consumers are the positions that the holders of grants have reported.
type Consumers struct{ handle }

// Consumers returns the handle for the site's consumers.
func (s Site) Consumers() Consumers { return Consumers{handle: s.handle()} }

const (
	// PositionInterval is how often the position of a consumer that has nothing new is saved.
	PositionInterval = time.Minute

	// SilentAfter is how long a running consumer may go unseen: an interval, the longest wait, and some slack.
	SilentAfter = 4 * time.Minute

	// KeepPositions is how long a consumer that has gone is remembered.
	KeepPositions = 30 * 24 * time.Hour
)

// Position is how far a consumer of the feed reports to have read.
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
func (h Consumers) SavePositions(ctx context.Context, positions []Position) error {
	_, err := h.pool.Exec(ctx, `
		INSERT INTO tidings_store.position AS p (hub, grant_name, consumer, scope, epoch, batch, loading, parked, seen_at)
		SELECT `+siteHub+`, * FROM unnest($2::text[], $3::text[], $4::text[], $5::text[],
			$6::bigint[], $7::boolean[], $8::bigint[], $9::timestamptz[])
		ORDER BY 2, 3
		ON CONFLICT (hub, grant_name, consumer) DO UPDATE
		SET (scope, epoch, batch, loading, parked, seen_at) =
			(excluded.scope, excluded.epoch, excluded.batch, excluded.loading, excluded.parked, excluded.seen_at)
		WHERE p.seen_at < excluded.seen_at`, h.site,
		column(positions, func(p Position) string { return p.Grant }),
		column(positions, func(p Position) string { return p.Consumer }),
		column(positions, func(p Position) string { return encodeScope(p.Scope) }),
		column(positions, func(p Position) string { return p.Epoch }),
		column(positions, func(p Position) int64 { return p.Batch }),
		column(positions, func(p Position) bool { return p.Loading }),
		column(positions, func(p Position) int64 { return int64(p.Parked) }),
		column(positions, func(p Position) time.Time { return p.SeenAt }))
	return h.wrap(err)
}

// Prune forgets the consumers that have not been seen for KeepPositions.
func (h Consumers) Prune(ctx context.Context) error {
	_, err := h.pool.Exec(ctx, `
		DELETE FROM tidings_store.position WHERE hub = `+siteHub+`
		AND greatest(seen_at, told_at) < now() - $2::interval`, h.site, KeepPositions)
	return h.wrap(err)
}

// Consumer is a position as the log sees it. Batch is the head if nothing has touched the scope since.
type Consumer struct {
	Position
	Waiting   *time.Time     // when the oldest batch that it lacks was made
	Condition wire.Condition // zero if it has told none
}

// List returns every consumer's position. To bound the cost, it searches only 20 batches for the first one that a
// consumer lacks. Past those, Waiting is the time of the scope's latest batch, or when a silent consumer was last seen.
func (h Consumers) List(ctx context.Context) ([]Consumer, error) {
	rows, _ := h.pool.Query(ctx, `
		SELECT grant_name, consumer, rtrim(p.scope, '/'), p.epoch,
			CASE WHEN afresh OR behind THEN p.batch ELSE h.head END, afresh, parked, greatest(seen_at, told_at),
			CASE WHEN behind AND NOT afresh THEN coalesce(
				(SELECT scanned_at FROM tidings_store.batch b
				 WHERE b.hub = h.id AND number > p.batch AND number <= least(t.batch, p.batch + 20) AND EXISTS (
					SELECT FROM tidings_store.message m WHERE m.hub = h.id AND m.batch = b.number AND m.scope >= p.scope
					AND m.scope < CASE p.scope WHEN '' THEN $3 ELSE left(p.scope, -1) || '0' END OFFSET 0)
				 ORDER BY number LIMIT 1),
				least((SELECT scanned_at FROM tidings_store.batch WHERE hub = h.id AND number = t.batch),
				      CASE WHEN seen_at < now() - $2::interval THEN seen_at END),
				seen_at) END,
			condition
		FROM tidings_store.hub h
		JOIN tidings_store.position p ON p.hub = h.id
		CROSS JOIN LATERAL (
			SELECT max((SELECT batch FROM tidings_store.tip WHERE hub = h.id AND scope = k.scope ORDER BY batch DESC LIMIT 1)) AS batch
			FROM unnest(p.scope || ARRAY(
				SELECT $4 || left(p.scope, n) FROM generate_series(0, length(p.scope) - 1) n WHERE n = 0 OR substr(p.scope, n, 1) = '/')
			) k (scope)
		) t
		CROSS JOIN LATERAL (SELECT p.loading OR p.epoch <> h.epoch AS afresh, coalesce(t.batch > p.batch, false) AS behind) x
		WHERE h.site = $1 ORDER BY grant_name, consumer`, h.site, SilentAfter, scopeEnd(""), sharedHeadPrefix)
	consumers, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Consumer])
	return consumers, h.wrap(err)
}
