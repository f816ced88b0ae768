package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// MirrorView reads a relay's copy as of one instant.
type MirrorView struct {
	tx  pgx.Tx
	hub string
}

// View calls read with a view of the copy.
func (m Mirror) View(ctx context.Context, read func(MirrorView) error) error {
	return m.store.wrap(pgx.BeginTxFunc(ctx, m.store.pool, snapshotTx, func(tx pgx.Tx) error {
		return read(MirrorView{tx: tx, hub: m.hub})
	}))
}

// Changed returns the rows after a sequence number, in order, up to limit and 8 MiB, and whether they
// are all. Only an event comes with its data.
func (v MirrorView) Changed(ctx context.Context, after int64, limit int) (rows []MirrorRow, all bool, err error) {
	rows, err = queryAll[MirrorRow](ctx, v.tx, `
		SELECT turn, changed_at, type, passing, entity, key, scope, shape, data, old, expires FROM (
			SELECT *, sum(size) OVER (ORDER BY turn) - size AS bytes FROM (
				SELECT turn, changed_at, type, passing, entity, key, scope, shape, CASE WHEN passing THEN data END AS data, old, expires,
					coalesce(length(old), 0) + coalesce(CASE WHEN passing THEN length(data) END, 0) AS size
				FROM tidings_store.mirror WHERE relay = `+relayID+` AND turn > $2 ORDER BY turn LIMIT $3
			) m
		) m WHERE bytes < 8 << 20 ORDER BY turn`, v.hub, after, limit)
	if err != nil || len(rows) == 0 {
		return nil, true, err
	}
	err = v.tx.QueryRow(ctx, `SELECT NOT EXISTS (SELECT FROM tidings_store.mirror WHERE relay = `+relayID+` AND turn > $2)`,
		v.hub, rows[len(rows)-1].Sequence).Scan(&all)
	return rows, all, err
}

// Records yields the key, scope, schema and data of some records in every scope. A record's rows are adjacent.
func (v MirrorView) Records(ctx context.Context, entity string, keys []string, yield func(*MirrorRow) error) error {
	rows, _ := v.tx.Query(ctx, `
		SELECT k.key, m.scope, m.shape, m.data FROM unnest($3::text[]) k (key) CROSS JOIN LATERAL (
			SELECT scope, shape, data FROM tidings_store.mirror
			WHERE relay = `+relayID+` AND entity = $2 AND key = k.key AND NOT passing OFFSET 0
		) m`, v.hub, entity, keys)
	var r MirrorRow
	_, err := pgx.ForEachRow(rows, []any{&r.Key, (*string)(&r.Scope), &r.Schema, &r.Data}, func() error { return yield(&r) })
	return err
}

// Keys returns the next keys of an entity's records, in order.
func (v MirrorView) Keys(ctx context.Context, entity, after string, limit int) ([]string, error) {
	rows, _ := v.tx.Query(ctx, `
		SELECT DISTINCT key FROM tidings_store.mirror WHERE relay = `+relayID+` AND entity = $2 AND key > $3 AND NOT passing
		ORDER BY key LIMIT $4`,
		v.hub, entity, after, limit)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
