package store

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// View reads a hub's log and records as of one instant, at which the log ends at Head.
type View struct {
	Head Head

	tx pgx.Tx
}

// View calls read with a view of the site's hub.
func (s Site) View(ctx context.Context, read func(*View) error) error {
	var refusal error
	err := pgx.BeginTxFunc(ctx, s.pool, reading, func(tx pgx.Tx) (err error) {
		v := &View{tx: tx}
		if v.Head, err = one[Head](ctx, tx, headQuery, s.Name); err != nil {
			return err
		}
		if err = read(v); errors.Is(err, wire.ErrGone) {
			refusal = err
		}
		return err
	})
	if refusal != nil {
		return refusal
	}
	return s.failed(err)
}

// Point names a batch for a cursor.
type Point struct {
	Batch    int64
	ID       string
	Complete bool
}

// Point returns a batch, or wire.ErrNotFound.
func (v *View) Point(ctx context.Context, number int64) (Point, error) {
	if number == v.Head.Batch {
		return Point{number, v.Head.BatchID, v.Head.Complete}, nil
	}
	return one[Point](ctx, v.tx, `SELECT number, id, complete FROM tidings_store.batch WHERE hub = $1 AND number = $2`, v.Head.Hub, number)
}

// Before returns the number of the last batch made before a time, or of the oldest one known.
func (v *View) Before(ctx context.Context, t time.Time) (int64, error) {
	row, err := one[struct{ Number int64 }](ctx, v.tx, `
		SELECT coalesce((SELECT number - 1 FROM tidings_store.batch WHERE hub = $1 AND logged_at >= $2 ORDER BY logged_at LIMIT 1), $3)`,
		v.Head.Hub, t, v.Head.Batch)
	return max(row.Number, 0), err
}

// Tip returns the last batch that touched a scope, and the zero Point if none has.
func (v *View) Tip(ctx context.Context, scope wire.Scope) (Point, error) {
	tip, err := one[Point](ctx, v.tx, `SELECT batch, batch_id, false FROM tidings_store.tip WHERE hub = $1 AND scope = $2`, v.Head.Hub, stored(scope))
	if errors.Is(err, wire.ErrNotFound) {
		return Point{}, nil
	}
	return tip, err
}

// Budget bounds a read. The item that crosses a bound is the last one.
type Budget struct{ Entries, Bytes int }

// Logged is a message as a view reads it.
type Logged struct {
	Batch    int64
	Made     time.Time
	Complete bool
	Part     int
	Entries  int
	Size     int
	Body     []byte // nil past the budget
}

// Messages returns a view's messages in order, from those after a part of batch first to those of
// batch last. If the budget ends the list, the final one has no body.
func (v *View) Messages(ctx context.Context, view wire.View, first int64, part int, last int64, budget Budget) ([]Logged, error) {
	return list[Logged](ctx, v.tx, `
		SELECT number, scanned_at, complete, part, entries, size, CASE WHEN fits THEN (SELECT body FROM tidings_store.message WHERE ctid = address) END
		FROM (
			SELECT *, lag(fits, 1, true) OVER (ORDER BY number, part) AS wanted FROM (
				SELECT *, sum(entries) OVER earlier - entries < $8 AND sum(size) OVER earlier - size < $9 AS fits FROM (
					SELECT b.number, b.scanned_at, b.complete, m.part, m.entries, m.size, m.ctid AS address
					FROM tidings_store.batch b CROSS JOIN LATERAL (
						SELECT part, entries, size, ctid FROM tidings_store.message
						WHERE hub = $1 AND batch = b.number AND scope >= $5 AND scope < $6 AND entity = ANY ($7) AND (batch > $2 OR part > $3)
						OFFSET 0
					) m
					WHERE b.hub = $1 AND b.number BETWEEN $2 AND $4 ORDER BY b.number, m.part LIMIT $8 + 1
				) m WINDOW earlier AS (ORDER BY number, part)
			) m
		) m WHERE wanted ORDER BY number, part`,
		v.Head.Hub, first, part, last, stored(view.Scope), past(view.Scope), view.Entities, budget.Entries, budget.Bytes)
}

// Records returns the next of an entity's records within a scope, in the order of scope and key.
// Those after a version include tombstones, but none of a record that lives elsewhere in the scope.
// It also returns the last one that it looked at, and nil there once it has seen them all.
func (v *View) Records(ctx context.Context, entity int32, within wire.Scope, after *Record, since int64, budget Budget) (records []*Record, last *Record, err error) {
	if after == nil {
		after = &Record{Scope: within}
	}
	rows, _ := v.tx.Query(ctx, `
		SELECT bytes + size >= $8, wanted, CASE ref WHEN '' THEN 0 ELSE size END, key, scope, version, op, type, shape, ref,
			CASE WHEN wanted THEN data END, expires FROM (
			SELECT *, sum(size) OVER (ORDER BY scope, key ROWS UNBOUNDED PRECEDING) - size AS bytes FROM (
				SELECT *, CASE WHEN NOT wanted THEN 0 WHEN ref = '' THEN coalesce(length(data), 0)
				               ELSE (SELECT length(body) FROM tidings_store.large WHERE large.ref = r.ref) END AS size FROM (
					SELECT key, scope, version, op, type, shape, ref, data, expires,
						version > $6 AND (expires IS NULL OR expires > now()) AND (digest IS NOT NULL OR $6 >= 0 AND NOT EXISTS (
						SELECT FROM tidings_store.record o
						WHERE o.entity = $1 AND o.key = r.key AND o.scope >= $4 AND o.scope < $5 AND o.digest IS NOT NULL OFFSET 0)) AS wanted
					FROM tidings_store.record r
					WHERE entity = $1 AND (entity, scope, key) > ($1, $2, $3) AND scope >= $4 AND scope < $5 ORDER BY scope, key LIMIT $7
				) r
			) r
		) r WHERE bytes < $8 ORDER BY scope, key`,
		entity, stored(after.Scope), after.Key, stored(within), past(within), since, budget.Entries, budget.Bytes)
	var (
		r            Record
		scope        string
		full, wanted bool
		expires      *time.Time
	)
	into := []any{&full, &wanted, &r.RefBytes, &r.Key, &scope, &r.Version, (*string)(&r.Op), &r.Type, &r.Schema, &r.Ref, &r.Data, &expires}
	tag, err := pgx.ForEachRow(rows, into, func() error {
		r.Scope, r.Expires = loaded(scope), timeOrZero(expires)
		if wanted {
			records = append(records, new(r))
		}
		return nil
	})
	if full || int(tag.RowsAffected()) == budget.Entries {
		last = &r
	}
	return records, last, err
}

// Large returns the body behind a reference, or wire.ErrNotFound if the view does not include it.
func (s Records) Large(ctx context.Context, view wire.View, ref string) ([]byte, error) {
	row, err := one[struct{ Body []byte }](ctx, s.pool, `
		SELECT l.body FROM tidings_store.large l JOIN tidings_store.entity e ON e.id = l.entity
		WHERE e.hub = `+siteHub+` AND l.ref = $2 AND l.scope >= $3 AND l.scope < $4 AND e.name = ANY ($5)`,
		s.Name, ref, stored(view.Scope), past(view.Scope), view.Entities)
	return row.Body, s.failed(err)
}

// Schemas returns every shape that the hub's entities have or had.
func (s Entities) Schemas(ctx context.Context) ([]wire.Schema, error) {
	rows, err := list[struct{ Body []byte }](ctx, s.pool, `SELECT body FROM tidings_store.shape WHERE hub = `+siteHub, s.Name)
	shapes := make([]wire.Schema, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		err = json.Unmarshal(rows[i].Body, &shapes[i])
	}
	return shapes, s.failed(err)
}
