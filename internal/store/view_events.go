package store

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// NewBatchID returns a random id that includes the time of the batch's scan. If a restore undoes the batch,
// that time still places a consumer's cursor among the batches that are left.
func NewBatchID(scannedAt time.Time) string {
	return NewID() + "-" + strconv.FormatInt(scannedAt.UnixMilli(), 36)
}

// ScanTime returns the time in a batch's id, or the start of 1970 for an id that includes no time.
func ScanTime(batchID string) time.Time {
	_, digits, _ := strings.Cut(batchID, "-")
	millis, err := strconv.ParseInt(digits, 36, 46)
	if err != nil {
		return time.UnixMilli(0)
	}
	return time.UnixMilli(millis)
}

// SharedBatch returns the last batch that is both in a cursor's history and in the store's, or 0 if none is known.
// That is the cursor's own batch or, after a restore, the last one that was scanned before it.
func (v *View) SharedBatch(ctx context.Context, c wire.Cursor) (int64, error) {
	row, err := queryOne[struct{ Number int64 }](ctx, v.tx, `
		SELECT coalesce((
			SELECT number FROM tidings_store.batch WHERE hub = $1 AND number <= $2 AND (id = $3 OR scanned_at < $4)
			ORDER BY number DESC LIMIT 1), 0)`, v.Head.Hub, c.Batch, c.BatchID, ScanTime(c.BatchID))
	return row.Number, err
}

// Events returns the next stored events of some entities within a scope, in order, between two sequence numbers.
// Those of the shared entities also come from the scopes above. It reports whether the budget has ended the list.
func (v *View) Events(
	ctx context.Context, entities, shared []int32, within wire.Scope, after, upTo wire.EventSeq, budget Budget,
) (events []*Record, more bool, err error) {
	rows, _ := v.tx.Query(ctx, `
		SELECT bytes + size >= $7, CASE ref WHEN '' THEN 0 ELSE size END, entity, turn, key, scope, version, type, shape, ref, data, expires
		FROM (
			SELECT *, sum(size) OVER (ORDER BY turn) - size AS bytes FROM (
				SELECT r.*, coalesce(length(r.data), (SELECT length(body) FROM tidings_store.large WHERE large.ref = r.ref)) AS size
				FROM unnest($1::int[]) e (id) CROSS JOIN LATERAL (
					SELECT * FROM tidings_store.record
					WHERE entity = e.id AND turn > $2 AND turn <= $3 AND (expires IS NULL OR expires > now())
						AND (scope >= $4 AND scope < $5 OR e.id = ANY ($8) AND scope = ANY ($9))
					ORDER BY turn LIMIT $6
				) r ORDER BY turn LIMIT $6
			) r
		) r WHERE bytes < $7 ORDER BY turn`,
		entities, int64(after), int64(upTo), encodeScope(within), scopeEnd(within), budget.Entries, budget.Bytes,
		shared, encodeAncestors(within))
	var (
		r       = Record{Op: wire.Event}
		scope   string
		expires *time.Time
		full    bool
	)
	into := []any{
		&full, &r.RefBytes, &r.Entity, (*int64)(&r.Sequence), &r.Key, &scope, &r.Version, &r.Type, &r.Schema, &r.Ref, &r.Data, &expires,
	}
	_, err = pgx.ForEachRow(rows, into, func() error {
		r.Scope = decodeScope(scope)
		r.Expires = timeOrZero(expires)
		events = append(events, new(r))
		return nil
	})
	return events, full || len(events) == budget.Entries, err
}
