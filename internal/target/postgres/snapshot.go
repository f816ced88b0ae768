package postgres

import (
	"context"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
)

// BeginSnapshot implements target.Snapshotter.
func (t *Target) BeginSnapshot(ctx context.Context, subscriber string, step int64) (target.Tx, error) {
	conn, err := t.pool.Acquire(ctx)
	if err != nil {
		return nil, t.wrapErr(err)
	}
	x := &tx{target: t, conn: conn, subscriber: subscriber}
	if err := x.takeSnapshot(ctx, step); err != nil {
		x.Rollback(ctx)
		return nil, t.wrapLedgerErr(err)
	}
	return x, nil
}

func (x *tx) takeSnapshot(ctx context.Context, step int64) error {
	if err := x.Exec(ctx, pgdb.BeginSnapshotRead+settings); err != nil {
		return err
	}
	var current int64
	const query = `SELECT coalesce(max(step), 0) FROM tidings_target.checkpoint WHERE subscriber = $1`
	if err := x.conn.QueryRow(ctx, query, x.subscriber).Scan(&current); err != nil {
		return err
	}
	if current != step {
		return target.ErrStale
	}
	return nil
}
