package sqlite

import (
	"context"

	"github.com/tidings/tidings/internal/target"
)

// BeginSnapshot implements target.Snapshotter.
func (t *Target) BeginSnapshot(ctx context.Context, subscriber string, step int64) (target.Tx, error) {
	return t.BeginReading(ctx, subscriber, step, "BEGIN DEFERRED")
}
