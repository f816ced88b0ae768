package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// Event is an event on its way to a batch.
type Event struct {
	Entity    int32
	Key       string // as wire.Key.String spells it
	Scope     wire.Scope
	MergeKey  string
	ReadyAt   time.Time // when it was emitted, or asked to be delivered
	DueAt     time.Time // and then its entity's window, if it has a merge key
	Data      []byte
	Scheduled bool      `db:"-"` // it was emitted with a time, so it may have been cancelled
	Expires   time.Time `db:"-"` // as the hub above a relay has set it; such an event is never held
}

func queueEvents(b *pgx.Batch, hub int, hold, sent []Event) {
	var c struct {
		entities                []int32
		keys, scopes, mergeKeys []string
		ready, due              []time.Time
		data                    [][]byte
	}
	for _, e := range sent {
		c.entities, c.keys = append(c.entities, e.Entity), append(c.keys, e.Key)
	}
	if len(sent) > 0 {
		b.Queue(`DELETE FROM tidings_store.held h USING unnest($1::int[], $2::text[]) s (entity, key) WHERE h.entity = s.entity AND h.key = s.key`,
			c.entities, c.keys)
	}
	c.entities, c.keys = nil, nil
	for _, e := range hold {
		c.entities, c.keys, c.scopes = append(c.entities, e.Entity), append(c.keys, e.Key), append(c.scopes, stored(e.Scope))
		c.mergeKeys, c.ready, c.due, c.data = append(c.mergeKeys, e.MergeKey), append(c.ready, e.ReadyAt), append(c.due, e.DueAt), append(c.data, e.Data)
	}
	if len(hold) > 0 {
		b.Queue(`
			INSERT INTO tidings_store.held (hub, entity, key, scope, merge_key, ready_at, due_at, data)
			SELECT $1, * FROM unnest($2::int[], $3::text[], $4::text[], $5::text[], $6::timestamptz[], $7::timestamptz[], $8::bytea[]) n (entity)
			WHERE entity = ANY (ARRAY(SELECT id FROM tidings_store.entity WHERE hub = $1)) ON CONFLICT DO NOTHING`,
			hub, c.entities, c.keys, c.scopes, c.mergeKeys, c.ready, c.due, c.data)
	}
}

// Release makes the events that are due by a time part of the next batches.
func (s Events) Release(ctx context.Context, upTo time.Time) error {
	_, err := s.pool.Exec(ctx, `UPDATE tidings_store.hub SET released = greatest(released, $2) WHERE site = $1`, s.Name, upTo)
	return s.failed(err)
}

// Released returns about limit released events, within some megabytes. Each with a merge key comes in
// a run with the others of its window, in the order in which they were emitted.
func (s Events) Released(ctx context.Context, head Head, limit int) (events []Event, err error) {
	err = pgx.BeginTxFunc(ctx, s.pool, reading, func(tx pgx.Tx) error {
		events, err = list[Event](ctx, tx, `
			WITH due AS (
				SELECT * FROM tidings_store.held
				WHERE hub = $1 AND due_at <= (SELECT released FROM tidings_store.hub WHERE id = $1) AND entity <> ALL ($2) ORDER BY due_at LIMIT $3
			), taken AS (
				SELECT due_at AS closes, * FROM due WHERE merge_key = ''
				UNION ALL
				SELECT w.closes, h.* FROM (SELECT entity, scope, merge_key, min(due_at) AS closes FROM due WHERE merge_key <> '' GROUP BY 1, 2, 3) w
				JOIN tidings_store.held h USING (entity, scope, merge_key) WHERE h.merge_key <> '' AND h.ready_at <= w.closes
			)
			SELECT entity, key, rtrim(scope, '/'), merge_key, ready_at, closes, data FROM (
				SELECT *, sum(length(data) + 100) OVER (ORDER BY closes, entity, scope, merge_key, ready_at, turn) AS bytes FROM taken
			) t WHERE bytes <= 8 << 20 ORDER BY bytes`, head.Hub, append([]int32{}, head.Resting...), limit)
		return err
	})
	return events, s.failed(err)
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

// Waiting returns the events within a scope that are due soonest.
func (s Events) Waiting(ctx context.Context, within wire.Scope, limit int) ([]WaitingEvent, error) {
	events, err := list[WaitingEvent](ctx, s.pool, `
		SELECT e.name, h.key::json ->> 0, rtrim(h.scope, '/'), h.merge_key, h.due_at, convert_from(h.data, 'UTF8')
		FROM tidings_store.held h JOIN tidings_store.entity e ON e.id = h.entity
		WHERE h.hub = `+siteHub+` AND h.scope >= $2 AND h.scope < $3 ORDER BY h.due_at LIMIT $4`, s.Name, stored(within), past(within), limit)
	return events, s.failed(err)
}

// WaitingKeys returns the entity and the key of every event that waits.
func (s Events) WaitingKeys(ctx context.Context) ([]Event, error) {
	rows, err := list[struct {
		Entity int32
		Key    string
	}](ctx, s.pool, `SELECT entity, key FROM tidings_store.held WHERE hub = `+siteHub, s.Name)
	events := make([]Event, len(rows))
	for i, row := range rows {
		events[i] = Event{Entity: row.Entity, Key: row.Key}
	}
	return events, s.failed(err)
}

// WaitingSince returns when the held event that has waited longest became ready, or the given time if that is earlier.
func (s Events) WaitingSince(ctx context.Context, latest time.Time) (time.Time, error) {
	row, err := one[struct{ Since time.Time }](ctx, s.pool,
		`SELECT least(min(ready_at), $2) FROM tidings_store.held WHERE hub = `+siteHub, s.Name, latest)
	return row.Since, s.failed(err)
}

// Cancel drops an event within a scope if confirm succeeds. It returns wire.ErrNotFound once the
// event or its digest has been released.
func (s Events) Cancel(ctx context.Context, within wire.Scope, id string, confirm func(entity string, due time.Time) error) error {
	return s.failed(pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		gone, err := one[struct {
			Entity, Scope string
			Due           time.Time
		}](ctx, tx, `
			WITH hub AS (SELECT id, released FROM tidings_store.hub WHERE site = $1 FOR NO KEY UPDATE)
			DELETE FROM tidings_store.held h USING hub, tidings_store.entity e
			WHERE e.hub = hub.id AND h.entity = e.id AND h.key = $2 AND h.due_at > hub.released AND h.scope >= $3 AND h.scope < $4
				AND NOT EXISTS (SELECT FROM tidings_store.held o WHERE (o.entity, o.scope, o.merge_key) = (h.entity, h.scope, h.merge_key)
					AND o.merge_key <> '' AND o.due_at BETWEEN h.ready_at AND hub.released)
			RETURNING e.name, h.scope, h.due_at`, s.Name, wire.Key{id}.String(), stored(within), past(within))
		if err != nil {
			return err
		}
		if err := confirm(gone.Entity, gone.Due); err != nil {
			return err
		}
		var b pgx.Batch
		counts := EventTally{}
		counts.Add(gone.Entity, loaded(gone.Scope), Cancelled, 1)
		counts.queue(&b, s.Name, HubChannel)
		return tx.SendBatch(ctx, &b).Close()
	}))
}
