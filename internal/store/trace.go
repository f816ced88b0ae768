package store

import (
	"bytes"
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// searchedEvents bounds the events, or the messages, that one search for an event reads.
const searchedEvents = 20_000

// messagesPerRead bounds the messages that such a search holds at once.
const messagesPerRead = 100

// StatesOf returns a record's rows in every scope, without their addresses.
func (h Records) StatesOf(ctx context.Context, entity int32, key wire.Key) ([]RecordState, error) {
	rows, _ := h.pool.Query(ctx, `SELECT rtrim(scope, '/'), digest FROM tidings_store.record WHERE entity = $1 AND key = $2`,
		entity, key.String())
	states, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (s RecordState, err error) {
		err = row.Scan(&s.Scope, &s.Digest)
		return s, err
	})
	return states, h.wrap(err)
}

// SentEvent is an event or a digest that a batch has published.
type SentEvent struct {
	ID      string
	Scope   wire.Scope
	Batch   int64
	Expires *time.Time
}

// Sent returns a published event that the hub still keeps, or wire.ErrNotFound.
func (h Events) Sent(ctx context.Context, entity int32, id string) (SentEvent, error) {
	sent, err := queryOne[SentEvent](ctx, h.pool, `
		SELECT key::json ->> 0, rtrim(scope, '/'), version, expires FROM tidings_store.record WHERE entity = $1 AND key = $2 LIMIT 1`,
		entity, wire.Key{id}.String())
	return sent, h.wrap(err)
}

// DigestOf returns the digest that lists an event, or wire.ErrNotFound. It reads a scope's first events after a batch.
func (v *View) DigestOf(ctx context.Context, entity int32, scope wire.Scope, id string, after int64) (SentEvent, error) {
	return queryOne[SentEvent](ctx, v.tx, `
		SELECT key::json ->> 0, rtrim(scope, '/'), version, expires FROM (
			SELECT * FROM tidings_store.record WHERE entity = $1 AND scope = $2 AND turn > $3 ORDER BY turn LIMIT $4
		) r, LATERAL (SELECT coalesce(r.data, (SELECT body FROM tidings_store.large WHERE large.ref = r.ref)) AS body) b
		WHERE position($5::bytea IN body) BETWEEN 1 AND position('],"events":['::bytea IN body) LIMIT 1`,
		entity, encodeScope(scope), int64(wire.EventSeqAfter(after)), searchedEvents, []byte(id))
}

// LoggedEvent finds an event in the log, which may hold an expired one for longer than the record table does.
// It reads a scope's first messages after a batch, and returns wire.ErrNotFound if none names the event.
func (v *View) LoggedEvent(ctx context.Context, entity string, scope wire.Scope, id string, after int64) (SentEvent, error) {
	type message struct {
		Batch int64
		Part  int
		Body  []byte
	}
	last := message{Batch: after + 1}
	for range searchedEvents / messagesPerRead {
		messages, err := queryAll[message](ctx, v.tx, `
			SELECT batch, part, body FROM tidings_store.message
			WHERE hub = $1 AND batch >= $2 AND (batch > $2 OR part > $3) AND scope = $4 AND entity = $5 ORDER BY batch, part LIMIT $6`,
			v.Head.Hub, last.Batch, last.Part, encodeScope(scope), entity, messagesPerRead)
		if err != nil {
			return SentEvent{}, err
		}
		for _, m := range messages {
			body, err := decompress(m.Body)
			if err != nil {
				return SentEvent{}, err
			}
			if bytes.Contains(body, []byte(id)) {
				return SentEvent{ID: id, Scope: scope, Batch: m.Batch}, nil
			}
			last = m
		}
		if len(messages) < messagesPerRead {
			break
		}
	}
	return SentEvent{}, wire.ErrNotFound
}

// LogStart returns when the oldest batch in the log was made or, if the log is empty, the head.
func (v *View) LogStart(ctx context.Context) (time.Time, error) {
	row, err := queryOne[struct{ At time.Time }](ctx, v.tx,
		`SELECT logged_at FROM tidings_store.batch WHERE hub = $1 AND number >= $2 ORDER BY number LIMIT 1`,
		v.Head.Hub, min(v.Head.LogFrom+1, v.Head.Batch))
	return row.At, err
}

// FirstPast returns the first Apply since a time that took a subscriber past a batch, or wire.ErrNotFound.
func (h Applies) FirstPast(ctx context.Context, subscriber string, batch int64, since time.Time) (Applied, error) {
	a, err := queryOne[Applied](ctx, h.pool, `
		SELECT applied_at, after_batch, last_batch, loading, written, removed, parked FROM tidings_store.applied
		WHERE site = $1 AND subscriber = $2 AND applied_at >= $4 AND after_batch < $3 AND last_batch >= $3 ORDER BY applied_at LIMIT 1`,
		h.site, subscriber, batch, since)
	return a, h.wrap(err)
}
