package mysql

import (
	"context"

	"github.com/tidings/tidings/internal/target"
)

// BeginSnapshot implements target.Snapshotter.
func (t *Target) BeginSnapshot(ctx context.Context, subscriber string, step int64) (target.Tx, error) {
	return t.BeginReading(ctx, subscriber, step, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION READ ONLY")
}
