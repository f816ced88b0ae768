package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// Mirror is a relay's copy of the hub that it follows. Each write gives its rows the next sequence numbers,
// which the tables keep in the column "turn".
type Mirror struct {
	store *Store
	hub   string
}

// Mirror returns the copy that a relay keeps.
func (s *Store) Mirror(hub string) Mirror { return Mirror{store: s, hub: hub} }

const relayID = `(SELECT id FROM tidings_store.relay WHERE hub = $1)`

// MirrorHead is a copy's progress. Only the relay reads View and State.
type MirrorHead struct {
	View     string
	State    string
	Sequence int64 // of the last row written
}

// MirrorRow is a record in one scope, its removal from there, or an event.
type MirrorRow struct {
	Sequence  int64
	ChangedAt time.Time
	Type      int
	Transient bool // a removal or an event, which is deleted once it is published
	Entity    string
	Key       string
	Scope     wire.Scope
	Schema    string
	Data, Old []byte
	Expires   *time.Time
}

// Install says what the copy should follow, and drops the rows of other entities.
func (m Mirror) Install(ctx context.Context, view string, entities []string) error {
	var b pgx.Batch
	b.Queue(`INSERT INTO tidings_store.relay (hub, view) VALUES ($1, $2) ON CONFLICT (hub) DO UPDATE SET view = $2`, m.hub, view)
	b.Queue(`DELETE FROM tidings_store.mirror WHERE relay = `+relayID+` AND entity <> ALL ($2)`, m.hub, entities)
	return m.store.wrap(m.store.pool.SendBatch(ctx, &b).Close())
}

// Remove deletes the copy, if the store has one.
func (m Mirror) Remove(ctx context.Context) error {
	err := m.store.CheckFormat(ctx)
	if errors.Is(err, ErrNotApplied) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = m.store.pool.Exec(ctx, `
		WITH gone AS (DELETE FROM tidings_store.relay WHERE hub = $1 RETURNING id)
		DELETE FROM tidings_store.mirror WHERE relay = (TABLE gone)`, m.hub)
	return m.store.wrap(err)
}

// Head returns the copy's progress.
func (m Mirror) Head(ctx context.Context) (MirrorHead, error) {
	head, err := queryOne[MirrorHead](ctx, m.store.pool, `SELECT view, state, turn FROM tidings_store.relay WHERE hub = $1`, m.hub)
	return head, m.store.wrap(err)
}

// mirrorWrite writes to the copy. It returns the new state, and how many sequence numbers it has used.
type mirrorWrite func(tx pgx.Tx, relay int) (state string, used int64, err error)

// step runs write and moves the head. It does nothing if another process has moved the head first.
func (m Mirror) step(ctx context.Context, from MirrorHead, write mirrorWrite) error {
	return m.store.wrap(pgx.BeginTxFunc(ctx, m.store.pool, writeTx, func(tx pgx.Tx) error {
		relay, err := queryOne[struct{ ID int }](ctx, tx,
			`SELECT id FROM tidings_store.relay WHERE hub = $1 AND view = $2 AND state = $3 AND turn = $4 FOR UPDATE`,
			m.hub, from.View, from.State, from.Sequence)
		if errors.Is(err, wire.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		state, used, err := write(tx, relay.ID)
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `UPDATE tidings_store.relay SET state = $2, turn = turn + $3 WHERE id = $1`, relay.ID, state, used)
		return err
	}))
}

// Write saves rows with a new state. Of two rows for one record and scope, the later stays.
func (m Mirror) Write(ctx context.Context, from MirrorHead, state string, rows []MirrorRow) error {
	return m.step(ctx, from, func(tx pgx.Tx, relay int) (string, int64, error) {
		_, err := tx.Exec(ctx, `
			INSERT INTO tidings_store.mirror (turn, relay, type, passing, entity, key, scope, shape, data, old, expires)
			SELECT DISTINCT ON (entity, key, scope) $2 + n, $1::int, type, passing, entity, key, scope, shape, data, old, expires
			FROM unnest($3::int[], $4::bool[], $5::text[], $6::text[], $7::text[], $8::text[],
				$9::bytea[], $10::bytea[], $11::timestamptz[])
				WITH ORDINALITY r (type, passing, entity, key, scope, shape, data, old, expires, n)
			ORDER BY entity, key, scope, n DESC
			ON CONFLICT (relay, entity, key, scope) DO UPDATE SET (turn, changed_at, type, passing, shape, data, old) =
				(excluded.turn, now(), excluded.type, excluded.passing, excluded.shape, excluded.data, excluded.old)`,
			relay, from.Sequence,
			column(rows, func(r MirrorRow) int { return r.Type }),
			column(rows, func(r MirrorRow) bool { return r.Transient }),
			column(rows, func(r MirrorRow) string { return r.Entity }),
			column(rows, func(r MirrorRow) string { return r.Key }),
			column(rows, func(r MirrorRow) string { return string(r.Scope) }),
			column(rows, func(r MirrorRow) string { return r.Schema }),
			column(rows, func(r MirrorRow) []byte { return r.Data }),
			column(rows, func(r MirrorRow) []byte { return r.Old }),
			column(rows, func(r MirrorRow) *time.Time { return r.Expires }))
		return state, int64(len(rows)), err
	})
}

// Sweep replaces with removals up to limit records that have not been written since the sequence number upTo.
// Once none is left, it saves finished as the new state.
func (m Mirror) Sweep(ctx context.Context, from MirrorHead, upTo int64, limit int, finished string) error {
	return m.step(ctx, from, func(tx pgx.Tx, relay int) (string, int64, error) {
		swept, err := tx.Exec(ctx, `
			UPDATE tidings_store.mirror m SET turn = $2 + n, changed_at = now(), passing = true, data = NULL, old = NULL
			FROM (SELECT ctid, row_number() OVER (ORDER BY turn) AS n FROM tidings_store.mirror
			      WHERE relay = $1 AND turn <= $3 AND NOT passing ORDER BY turn LIMIT $4) stale
			WHERE m.ctid = stale.ctid`, relay, from.Sequence, upTo, limit)
		if swept.RowsAffected() > 0 {
			finished = from.State
		}
		return finished, swept.RowsAffected(), err
	})
}

// Backlog counts the rows after a sequence number, up to limit, and tells when the oldest was written.
func (m Mirror) Backlog(ctx context.Context, after int64, limit int) (rows int, oldest time.Time, err error) {
	err = m.store.pool.QueryRow(ctx, `
		SELECT count(*), coalesce(min(changed_at), '0001-01-01 00:00Z')
		FROM (SELECT changed_at FROM tidings_store.mirror WHERE relay = `+relayID+` AND turn > $2 ORDER BY turn LIMIT $3) m`,
		m.hub, after, limit).Scan(&rows, &oldest)
	return rows, oldest, m.store.wrap(err)
}

// SetNotified records that every row up to a sequence number has been published.
func (m Mirror) SetNotified(ctx context.Context, upTo int64) error {
	_, err := m.store.pool.Exec(ctx, `UPDATE tidings_store.relay SET notified = $2 WHERE hub = $1 AND notified < $2`, m.hub, upTo)
	return m.store.wrap(err)
}

// Prune deletes up to limit removals and events that have been published.
func (m Mirror) Prune(ctx context.Context, limit int) (int, error) {
	gone, err := m.store.pool.Exec(ctx, `
		WITH r AS (SELECT id, notified FROM tidings_store.relay WHERE hub = $1 FOR UPDATE)
		DELETE FROM tidings_store.mirror WHERE ctid = ANY (ARRAY(
			SELECT m.ctid FROM r JOIN tidings_store.mirror m ON m.relay = r.id AND m.passing AND m.turn <= r.notified LIMIT $2))`,
		m.hub, limit)
	return int(gone.RowsAffected()), m.store.wrap(err)
}
