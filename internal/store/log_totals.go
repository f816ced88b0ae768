package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// queueTotals counts a batch's entries by operation.
func queueTotals(b *pgx.Batch, hub int, entries []Record) {
	byOp := map[wire.Op]int64{}
	for i := range entries {
		byOp[entries[i].Op]++
	}
	for op, n := range byOp {
		b.Queue(`
			INSERT INTO tidings_store.total AS t VALUES ($1, date_bin('15 min', now(), 'epoch'), $2, $3)
			ON CONFLICT (hub, quarter, op) DO UPDATE SET entries = t.entries + $3`, hub, string(op), n)
	}
}

// Total counts what was done in the span that starts at a time.
type Total struct {
	At    time.Time
	Kind  string
	Count int64
}

// Totals counts the hub's entries since a time, by quarter of an hour and operation.
func (h Log) Totals(ctx context.Context, since time.Time) ([]Total, error) {
	totals, err := queryAll[Total](ctx, h.pool,
		`SELECT quarter, op, entries FROM tidings_store.total WHERE hub = `+siteHub+` AND quarter >= $2`, h.site, since)
	return totals, h.wrap(err)
}

// RecentTotals counts the hub's entries in spans of any length. It reads every batch since the time.
func (h Log) RecentTotals(ctx context.Context, since time.Time, span time.Duration) ([]Total, error) {
	totals, err := queryAll[Total](ctx, h.pool, `
		SELECT date_bin($3, logged_at, $2), '', sum(entries) FROM tidings_store.batch
		WHERE hub = `+siteHub+` AND logged_at >= $2 GROUP BY 1`, h.site, since, span)
	return totals, h.wrap(err)
}
