package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// Events are the events that wait for their time, and the counts of what became of events.
type Events struct{ handle }

// Events returns the handle for the site's events.
func (s Site) Events() Events { return Events{handle: s.handle()} }

// Event is an event on its way to a batch.
type Event struct {
	Entity    int32
	Key       string // as wire.Key.String formats it
	Scope     wire.Scope
	MergeKey  string
	ReadyAt   time.Time // when it was emitted, or asked to be delivered
	DueAt     time.Time // ReadyAt, plus its entity's merge window if it has a merge key
	Data      []byte
	Scheduled bool      `db:"-"` // it was emitted with a time, so it may have been cancelled
	Expires   time.Time `db:"-"` // set only in a relay, by the hub that it follows; such an event never waits
}

// queueWaitingEvents stores events that must wait. Their table is named "held".
func queueWaitingEvents(b *pgx.Batch, hub int, events []Event) {
	if len(events) == 0 {
		return
	}
	b.Queue(`
		INSERT INTO tidings_store.held (hub, entity, key, scope, merge_key, ready_at, due_at, data)
		SELECT $1, * FROM unnest($2::int[], $3::text[], $4::text[], $5::text[], $6::timestamptz[], $7::timestamptz[], $8::bytea[])
			n (entity)
		WHERE entity = ANY (ARRAY(SELECT id FROM tidings_store.entity WHERE hub = $1)) ON CONFLICT DO NOTHING`,
		hub,
		column(events, func(e Event) int32 { return e.Entity }),
		column(events, func(e Event) string { return e.Key }),
		column(events, func(e Event) string { return encodeScope(e.Scope) }),
		column(events, func(e Event) string { return e.MergeKey }),
		column(events, func(e Event) time.Time { return e.ReadyAt }),
		column(events, func(e Event) time.Time { return e.DueAt }),
		column(events, func(e Event) []byte { return e.Data }))
}

// queueEventDeletes deletes events that wait no longer.
func queueEventDeletes(b *pgx.Batch, events []Event) {
	if len(events) == 0 {
		return
	}
	b.Queue(`
		DELETE FROM tidings_store.held h USING unnest($1::int[], $2::text[]) s (entity, key)
		WHERE h.entity = s.entity AND h.key = s.key`,
		column(events, func(e Event) int32 { return e.Entity }),
		column(events, func(e Event) string { return e.Key }))
}

// Release makes the events that are due by a time part of the next batches.
func (h Events) Release(ctx context.Context, upTo time.Time) error {
	_, err := h.pool.Exec(ctx, `UPDATE tidings_store.hub SET released = greatest(released, $2) WHERE site = $1`, h.site, upTo)
	return h.wrap(err)
}

// Released returns about limit released events, up to 8 MiB. The events of one merge window are
// adjacent, in the order in which they were emitted.
func (h Events) Released(ctx context.Context, head Head, limit int) (events []Event, err error) {
	err = pgx.BeginTxFunc(ctx, h.pool, snapshotTx, func(tx pgx.Tx) error {
		events, err = queryAll[Event](ctx, tx, `
			WITH due AS (
				SELECT * FROM tidings_store.held
				WHERE hub = $1 AND due_at <= (SELECT released FROM tidings_store.hub WHERE id = $1) AND entity <> ALL ($2)
				ORDER BY due_at LIMIT $3
			), taken AS (
				SELECT due_at AS closes, * FROM due WHERE merge_key = ''
				UNION ALL
				SELECT w.closes, h.*
				FROM (SELECT entity, scope, merge_key, min(due_at) AS closes FROM due WHERE merge_key <> '' GROUP BY 1, 2, 3) w
				JOIN tidings_store.held h USING (entity, scope, merge_key) WHERE h.merge_key <> '' AND h.ready_at <= w.closes
			)
			SELECT entity, key, rtrim(scope, '/'), merge_key, ready_at, closes, data FROM (
				SELECT *, sum(length(data) + 100) OVER (ORDER BY closes, entity, scope, merge_key, ready_at, turn) AS bytes FROM taken
			) t WHERE bytes <= 8 << 20 ORDER BY bytes`, head.Hub, append([]int32{}, head.Suspended...), limit)
		return err
	})
	return events, h.wrap(err)
}

// WaitingEvent is an event that waits, as an operator sees it.
type WaitingEvent struct {
	Entity   string     `json:"entity"`
	ID       string     `json:"id"`
	Scope    wire.Scope `json:"scope"`
	MergeKey string     `json:"merge_key,omitzero"`
	DueAt    time.Time  `json:"due_at"`
	Data     string     `json:"data"`
}

// WaitingFilter selects a page of the events that wait.
type WaitingFilter struct {
	Within        wire.Scope
	Entity        string // or any, if empty
	ID            string // or any, if empty
	MergeKey      string // with ID, an event matches if it has either
	Offset, Limit int
}

// Waiting returns the events within a scope that are due soonest.
func (h Events) Waiting(ctx context.Context, within wire.Scope, limit int) ([]WaitingEvent, error) {
	return h.Search(ctx, WaitingFilter{Within: within, Limit: limit})
}

// Search returns the waiting events that match a filter, soonest first.
func (h Events) Search(ctx context.Context, f WaitingFilter) ([]WaitingEvent, error) {
	events, err := queryAll[WaitingEvent](ctx, h.pool, `
		SELECT e.name, h.key::json ->> 0, rtrim(h.scope, '/'), h.merge_key, h.due_at, convert_from(h.data, 'UTF8')
		FROM tidings_store.held h JOIN tidings_store.entity e ON e.id = h.entity
		WHERE h.hub = `+siteHub+` AND h.scope >= $2 AND h.scope < $3 AND $4 IN ('', e.name)
			AND ($5 OR h.key = $6 OR h.merge_key = nullif($7, ''))
		ORDER BY h.due_at, h.turn OFFSET $8 LIMIT $9`,
		h.site, encodeScope(f.Within), scopeEnd(f.Within), f.Entity, f.ID == "", wire.Key{f.ID}.String(), f.MergeKey, f.Offset, f.Limit)
	return events, h.wrap(err)
}

// WaitingKeys returns the entity and the key of every event that waits.
func (h Events) WaitingKeys(ctx context.Context) ([]Event, error) {
	rows, err := queryAll[struct {
		Entity int32
		Key    string
	}](ctx, h.pool, `SELECT entity, key FROM tidings_store.held WHERE hub = `+siteHub, h.site)
	events := make([]Event, len(rows))
	for i, row := range rows {
		events[i] = Event{Entity: row.Entity, Key: row.Key}
	}
	return events, h.wrap(err)
}

// WaitingSince returns when the event that has waited longest became ready, or the given time if that is earlier.
func (h Events) WaitingSince(ctx context.Context, latest time.Time) (time.Time, error) {
	row, err := queryOne[struct{ Since time.Time }](ctx, h.pool,
		`SELECT least(min(ready_at), $2) FROM tidings_store.held WHERE hub = `+siteHub, h.site, latest)
	return row.Since, h.wrap(err)
}

// Cancel drops an event within a scope if confirm succeeds. It returns wire.ErrNotFound once the
// event or its digest has been released.
func (h Events) Cancel(ctx context.Context, within wire.Scope, id string, confirm func(entity string, due time.Time) error) error {
	return h.wrap(pgx.BeginFunc(ctx, h.pool, func(tx pgx.Tx) error {
		gone, err := queryOne[struct {
			Entity, Scope string
			Due           time.Time
		}](ctx, tx, `
			WITH hub AS (SELECT id, released FROM tidings_store.hub WHERE site = $1 FOR NO KEY UPDATE)
			DELETE FROM tidings_store.held h USING hub, tidings_store.entity e
			WHERE e.hub = hub.id AND h.entity = e.id AND h.key = $2 AND h.due_at > hub.released AND h.scope >= $3 AND h.scope < $4
				AND NOT EXISTS (SELECT FROM tidings_store.held o WHERE (o.entity, o.scope, o.merge_key) = (h.entity, h.scope, h.merge_key)
					AND o.merge_key <> '' AND o.due_at BETWEEN h.ready_at AND hub.released)
			RETURNING e.name, h.scope, h.due_at`, h.site, wire.Key{id}.String(), encodeScope(within), scopeEnd(within))
		if err != nil {
			return err
		}
		if err := confirm(gone.Entity, gone.Due); err != nil {
			return err
		}
		var b pgx.Batch
		counts := EventTally{}
		counts.Add(gone.Entity, decodeScope(gone.Scope), Cancelled, 1)
		counts.queue(&b, h.site, HubChannel)
		return tx.SendBatch(ctx, &b).Close()
	}))
}
