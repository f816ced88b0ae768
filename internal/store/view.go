package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// View reads a hub's log and records as of one instant, at which the log ends at Head.
type View struct {
	Head Head

	tx     pgx.Tx
	handle handle
}

// View calls read with a view of the site's hub.
func (s Site) View(ctx context.Context, read func(*View) error) error {
	err := pgx.BeginTxFunc(ctx, s.pool, snapshotTx, func(tx pgx.Tx) error {
		head, err := queryOne[Head](ctx, tx, headQuery, s.Name)
		if err != nil {
			return err
		}
		return read(&View{Head: head, tx: tx, handle: s.handle()})
	})
	if errors.Is(err, wire.ErrGone) {
		return err // meant for the consumer, who must not see the store's address
	}
	return s.wrap(err)
}

// BatchRef names a batch for a cursor.
type BatchRef struct {
	Batch    int64
	ID       string
	Complete bool
}

// BatchRef returns a batch, or wire.ErrNotFound.
func (v *View) BatchRef(ctx context.Context, number int64) (BatchRef, error) {
	if number == v.Head.Batch {
		return BatchRef{Batch: number, ID: v.Head.BatchID, Complete: v.Head.Complete}, nil
	}
	return queryOne[BatchRef](ctx, v.tx, `SELECT number, id, complete FROM tidings_store.batch WHERE hub = $1 AND number = $2`,
		v.Head.Hub, number)
}

// Before returns the number of the last batch made before a time, or of the oldest one known.
func (v *View) Before(ctx context.Context, t time.Time) (int64, error) {
	row, err := queryOne[struct{ Number int64 }](ctx, v.tx, `
		SELECT coalesce((SELECT number - 1 FROM tidings_store.batch WHERE hub = $1 AND logged_at >= $2 ORDER BY logged_at LIMIT 1), $3)`,
		v.Head.Hub, t, v.Head.Batch)
	return max(row.Number, 0), err
}

// ScopeHead returns the last batch that touched a scope, and the zero BatchRef if none has.
func (v *View) ScopeHead(ctx context.Context, scope wire.Scope) (BatchRef, error) {
	last, err := queryOne[BatchRef](ctx, v.tx,
		`SELECT batch, batch_id, false FROM `+scopeHeadRows+` ORDER BY batch DESC LIMIT 1`,
		v.Head.Hub, headRows(scope))
	if errors.Is(err, wire.ErrNotFound) {
		return BatchRef{}, nil
	}
	return last, err
}

// Budget bounds a read. The item that crosses a bound is the last one.
type Budget struct{ Entries, Bytes int }

// LoggedMessage is a message as a view reads it.
type LoggedMessage struct {
	Batch     int64
	ScannedAt time.Time
	Complete  bool
	Part      int
	Entries   int
	Size      int
	Body      []byte // nil past the budget
}

// Messages returns a view's messages in order, from those after a part of batch first to those of
// batch last. If the budget ends the list, the final one has no body.
// The shared entities, which must be the view's, add their messages from the scopes above.
func (v *View) Messages(
	ctx context.Context, view wire.View, shared []string, first int64, part int, last int64, budget Budget,
) ([]LoggedMessage, error) {
	messages, err := queryAll[LoggedMessage](ctx, v.tx, `
		SELECT number, scanned_at, complete, part, entries, size,
			CASE WHEN fits THEN (SELECT body FROM tidings_store.message WHERE ctid = address) END
		FROM (
			SELECT *, lag(fits, 1, true) OVER (ORDER BY number, part) AS wanted FROM (
				SELECT *, sum(entries) OVER earlier - entries < $8 AND sum(size) OVER earlier - size < $9 AS fits FROM (
					SELECT b.number, b.scanned_at, b.complete, m.part, m.entries, m.size, m.ctid AS address
					FROM tidings_store.batch b CROSS JOIN LATERAL (
						SELECT part, entries, size, ctid FROM tidings_store.message
						WHERE hub = $1 AND batch = b.number AND scope >= $5 AND scope < $6 AND entity = ANY ($7)
							AND (batch > $2 OR part > $3)
						UNION ALL
						SELECT part, entries, size, ctid FROM tidings_store.message
						WHERE cardinality($11::text[]) > 0 AND hub = $1 AND batch = b.number AND scope = ANY ($10) AND entity = ANY ($11)
							AND (batch > $2 OR part > $3)
						OFFSET 0
					) m
					WHERE b.hub = $1 AND b.number BETWEEN $2 AND $4 ORDER BY b.number, m.part LIMIT $8 + 1
				) m WINDOW earlier AS (ORDER BY number, part)
			) m
		) m WHERE wanted ORDER BY number, part`,
		v.Head.Hub, first, part, last, encodeScope(view.Scope), scopeEnd(view.Scope), view.Entities, budget.Entries, budget.Bytes,
		encodeAncestors(view.Scope), shared)
	if err != nil {
		return nil, err
	}
	for i, m := range messages {
		messages[i].Body, err = decompress(m.Body)
		if err != nil {
			return nil, err
		}
	}
	return messages, nil
}

// Records returns the next of an entity's records within a scope, in the order of scope and key.
// With since at 0 or more, it returns only what changed after that version. That includes tombstones,
// except those of a record that still exists elsewhere in the scope.
// The next call continues after last, which is nil once there is nothing more to read.
//
// A shared entity's records in the scopes above come first, one scope in a call. At the end of such a scope,
// last is the start of the next: it has no key.
func (v *View) Records(
	ctx context.Context, entity int32, within wire.Scope, shared bool, after *Record, since int64, budget Budget,
) (records []*Record, last *Record, err error) {
	if after == nil {
		after = &Record{}
	}
	var above []string
	if shared {
		above = encodeAncestors(within)
	}
	from, to := encodeScope(within), scopeEnd(within)
	inAncestor := slices.Contains(above, encodeScope(after.Scope))
	if inAncestor {
		from = encodeScope(after.Scope)
		to = from + "\x01" // no scope contains a control character, so only this one is in the range
	} else if after.Key == "" {
		after = &Record{Scope: within}
	}
	rows, _ := v.tx.Query(ctx, `
		SELECT bytes + size >= $8, wanted, CASE ref WHEN '' THEN 0 ELSE size END, key, scope, version, op, type, shape, ref,
			CASE WHEN wanted THEN data END, expires FROM (
			SELECT *, sum(size) OVER (ORDER BY scope, key ROWS UNBOUNDED PRECEDING) - size AS bytes FROM (
				SELECT *, CASE WHEN NOT wanted THEN 0 WHEN ref = '' THEN coalesce(length(data), 0)
				               ELSE (SELECT length(body) FROM tidings_store.large WHERE large.ref = r.ref) END AS size FROM (
					SELECT key, scope, version, op, type, shape, ref, data, expires,
						version > $6 AND (expires IS NULL OR expires > now()) AND `+notBlank+`
						AND (digest IS NOT NULL OR $6 >= 0 AND NOT EXISTS (
						SELECT FROM tidings_store.record o
						WHERE o.entity = $1 AND o.key = r.key AND (o.scope >= $9 AND o.scope < $10 OR o.scope = ANY ($11))
							AND o.digest IS NOT NULL OFFSET 0)) AS wanted
					FROM tidings_store.record r
					WHERE entity = $1 AND (entity, scope, key) > ($1, $2, $3) AND scope >= $4 AND scope < $5 ORDER BY scope, key LIMIT $7
				) r
			) r
		) r WHERE bytes < $8 ORDER BY scope, key`,
		entity, encodeScope(after.Scope), after.Key, from, to, since, budget.Entries, budget.Bytes,
		encodeScope(within), scopeEnd(within), above)
	var (
		r            Record
		scope        string
		full, wanted bool
		expires      *time.Time
	)
	into := []any{
		&full, &wanted, &r.RefBytes, &r.Key, &scope, &r.Version, (*string)(&r.Op), &r.Type, &r.Schema, &r.Ref, &r.Data, &expires,
	}
	tag, err := pgx.ForEachRow(rows, into, func() error {
		r.Scope = decodeScope(scope)
		r.Expires = timeOrZero(expires)
		if wanted {
			records = append(records, new(r))
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	size := 0
	for i, record := range records { // the query has counted the data as it is stored, which is shorter
		if err := v.handle.expand(ctx, v.tx, record); err != nil {
			return nil, nil, err
		}
		size += len(record.Data) + record.RefBytes
		if size >= budget.Bytes {
			return records[:i+1], record, nil
		}
	}
	if full || int(tag.RowsAffected()) == budget.Entries {
		last = &r
	} else if inAncestor {
		last = &Record{Scope: childToward(after.Scope, within)}
	}
	return records, last, nil
}
