package store

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/source"
)

// Pending is work on an entity that is left for a later batch. Only the hub reads its body.
type Pending struct {
	ID     int64
	Entity int32
	Since  int64 // the batch that first deferred it
	Resync bool
	Size   int64 // the changes in the body, or the keys that a resync has read
	Total  int64 // about how many keys a resync will read
	Body   []byte
	Again  bool // it stands for a resync that waits for the one under way, or for the entity's rest to end; an entity has at most one
}

// Pending returns the work that is due: about the given number of changes, oldest first, and then
// every resync.
func (h Entities) Pending(ctx context.Context, changes int) ([]Pending, error) {
	due, err := queryAll[Pending](ctx, h.pool, `
		SELECT id, entity, since, resync, size, total, body, again FROM (
			SELECT p.*, sum(p.size) OVER earlier - p.size AS changes, sum(length(p.body)) OVER earlier - length(p.body) AS bytes
			FROM tidings_store.pending p JOIN tidings_store.entity e ON e.id = p.entity
			WHERE e.hub = `+siteHub+` AND e.retry_at <= now() AND NOT e.paused AND NOT (p.again AND e.rests_until > now())
			WINDOW earlier AS (PARTITION BY p.resync ORDER BY p.id)
		) p WHERE resync OR again OR changes < $2 AND bytes < $3 ORDER BY resync, id`, h.site, changes, maxPendingBytes)
	return due, h.wrap(err)
}

const maxPendingBytes = 8 << 20

// IsAllPending reports whether Pending, asked for this many changes, has certainly left out none that are due.
func IsAllPending(due []Pending, changes int) bool {
	bytes := 0
	for _, p := range due {
		if !p.Resync {
			changes -= int(p.Size)
			bytes += len(p.Body)
		}
	}
	return changes > 0 && bytes < maxPendingBytes
}

// Resync makes later batches read these entities again from the start.
func (h Entities) Resync(ctx context.Context, entities []source.Entity) error {
	var b pgx.Batch
	b.Queue(`SELECT FROM tidings_store.hub WHERE site = $1 FOR NO KEY UPDATE`, h.site)
	queueResync(&b, h.site, entities)
	return h.wrap(h.pool.SendBatch(ctx, &b).Close())
}

func queueResync(b *pgx.Batch, site string, entities []source.Entity) {
	for _, e := range entities {
		queueEntityResync(b, site, e.Name, e.Rows)
	}
}

// queueEntityResync replaces any resync under way, whose earlier pages may be out of date. rows is an estimate, or 0.
func queueEntityResync(b *pgx.Batch, site, entity string, rows int64) {
	b.Queue(`
		WITH e AS (
			UPDATE tidings_store.entity SET retry_at = DEFAULT WHERE hub = `+siteHub+` AND name = $2 RETURNING id
		), replaced AS (
			DELETE FROM tidings_store.pending WHERE entity = (TABLE e) AND resync RETURNING since, total
		)
		INSERT INTO tidings_store.pending (entity, since, resync, size, total, body, asked_at)
		SELECT e.id, coalesce((SELECT min(since) FROM replaced), h.head), true, 0,
			coalesce(nullif($3::bigint, 0), (SELECT max(total) FROM replaced), 0), '', now()
		FROM e, tidings_store.hub h WHERE h.site = $1`, site, entity, rows)
}

// PendingUpdate is how a batch changes the pending work.
type PendingUpdate struct {
	Rests map[int32]time.Duration // by entity: how long its next resync waits, unless someone asks for it

	Done     []int64          // the ids of the work that is finished
	Resynced []int64          // those among them of resyncs that have read every key
	Advanced []Pending        // resyncs that have come further
	Added    []Pending        // a resync among them replaces any under way
	Broken   map[int32]string // by entity: why it cannot be read, or "" now that it can

	Waiting   []Event // new events that must wait
	Released  []Event // waiting events that the batch sends
	Cancelled []Event // waiting events that the batch drops
}

func (o PendingUpdate) queue(b *pgx.Batch, hub int) {
	queueEventDeletes(b, slices.Concat(o.Released, o.Cancelled))
	queueWaitingEvents(b, hub, o.Waiting)
	for _, p := range o.Advanced {
		b.Queue(`UPDATE tidings_store.pending SET size = $2, body = $3 WHERE id = $1`, p.ID, p.Size, p.Body)
	}
	for entity, rest := range o.Rests {
		b.Queue(`UPDATE tidings_store.entity SET rests_until = clock_timestamp() + make_interval(secs => $2) WHERE id = $1`,
			entity, rest.Seconds())
	}
	for _, p := range o.Added {
		if p.Again {
			b.Queue(`
				INSERT INTO tidings_store.pending AS p (entity, since, resync, size, total, body, again)
				SELECT id, $2, false, 0, 0, '', true FROM tidings_store.entity WHERE id = $1
				ON CONFLICT (entity) WHERE again DO UPDATE SET since = least(p.since, excluded.since)`, p.Entity, p.Since)
			continue
		}
		// A resync that was queued after the batch's scan must not inherit the pages that the batch has read.
		b.Queue(`
			WITH replaced AS (DELETE FROM tidings_store.pending WHERE entity = $1 AND resync AND $3 RETURNING id, since)
			INSERT INTO tidings_store.pending (entity, since, resync, size, total, body)
			SELECT id, least($2, (SELECT min(since) FROM replaced)), $3, $4, 0,
				CASE WHEN EXISTS (SELECT FROM replaced r WHERE r.id <> ALL (coalesce($6::bigint[], '{}')))
					THEN '' ELSE coalesce($5::bytea, '') END
			FROM tidings_store.entity WHERE id = $1`, p.Entity, p.Since, p.Resync, p.Size, p.Body, o.Done)
	}
	queueResynced(b, o.Resynced)
	if len(o.Done) > 0 {
		b.Queue(`DELETE FROM tidings_store.pending WHERE id = ANY ($1)`, o.Done)
	}
	var entities []int32
	var reasons []string
	for entity, reason := range o.Broken {
		entities = append(entities, entity)
		reasons = append(reasons, reason)
	}
	// A read may be the first to meet a migration, so an entity that evolves is described again before it counts as stalled.
	b.Queue(`
		UPDATE tidings_store.stamp s SET followed = '' FROM tidings_store.entity e, unnest($1::int[], $2::text[]) n (id, reason)
		WHERE s.entity = e.id AND e.id = n.id AND e.evolves AND n.reason NOT IN ('', e.broken) AND s.obstacle = '' `, entities, reasons)
	b.Queue(`
		UPDATE tidings_store.entity e SET broken = n.reason,
			retry_at = CASE n.reason WHEN '' THEN '-infinity' ELSE now() + interval '3 s' END
		FROM unnest($1::int[], $2::text[]) n (id, reason) WHERE e.id = n.id AND (e.broken <> '' OR n.reason <> '')`, entities, reasons)
}
