package sqltarget

import (
	"context"

	"github.com/tidings/tidings/internal/target"
)

// BeginReading is target.Snapshotter's BeginSnapshot, given the statements that start such a transaction.
func (db *DB) BeginReading(ctx context.Context, subscriber string, step int64, begin ...string) (target.Tx, error) {
	conn, err := db.connect(ctx)
	if err != nil {
		return nil, err
	}
	x := &tx{db: db, conn: conn, subscriber: subscriber}
	if err := x.do(ctx, func() error { return x.takeSnapshot(ctx, step, begin) }); err != nil {
		return nil, err
	}
	return x, nil
}

func (x *tx) takeSnapshot(ctx context.Context, step int64, begin []string) error {
	for _, statement := range begin {
		if err := x.Exec(ctx, statement); err != nil {
			return err
		}
	}
	checkpoint, err := x.db.checkpoint(ctx, x.conn, x.subscriber)
	if err != nil {
		return err
	}
	if checkpoint.Step != step {
		return target.ErrStale
	}
	return nil
}
