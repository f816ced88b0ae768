package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/source"
)

// EarlyEvents are events that the source accepted before the hub knew their entity as an entity of events,
// because apply is under way or a restore has undone it. They become pending work once the hub knows the entity.
type EarlyEvents struct {
	Entity string
	Since  int64
	Size   int64
	Body   []byte
}

// queueEarly saves early events, and moves those of the given entities to the pending work.
// The transaction must hold the hub's lock.
func queueEarly(b *pgx.Batch, site string, early []EarlyEvents, entities []source.Entity) {
	for _, e := range early {
		b.Queue(`INSERT INTO tidings_store.early (hub, entity, since, size, body) VALUES (`+siteHub+`, $2, $3, $4, $5)`,
			site, e.Entity, e.Since, e.Size, e.Body)
	}
	var names []string
	for _, e := range entities {
		if e.Events {
			names = append(names, e.Name)
		}
	}
	b.Queue(`
		WITH known AS (
			DELETE FROM tidings_store.early x USING tidings_store.entity e
			WHERE x.hub = `+siteHub+` AND x.entity = ANY ($2) AND e.hub = x.hub AND e.name = x.entity
			RETURNING x.id, e.id AS entity, x.since, x.size, x.body
		)
		INSERT INTO tidings_store.pending (entity, since, resync, size, total, body)
		SELECT entity, since, false, size, 0, body FROM known ORDER BY id`, site, names)
}

// SaveEarlyEvents saves a batch's early events. The entities are those of the head.
func (t *BatchTx) SaveEarlyEvents(ctx context.Context, early []EarlyEvents, entities []source.Entity) error {
	if len(early) == 0 {
		return nil
	}
	var b pgx.Batch
	queueEarly(&b, t.handle.site, early, entities)
	return t.tx.SendBatch(ctx, &b).Close()
}
