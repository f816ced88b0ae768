package relay

import (
	"context"

	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// Inspect reads the copy, which may be behind the hub that it follows.
func (r *Relay) Inspect(ctx context.Context, read func(source.Snapshot) error) error {
	return r.mirror.View(ctx, func(v store.MirrorView) error { return read(snapshot{relay: r, view: v}) })
}
