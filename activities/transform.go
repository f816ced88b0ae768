package activities

import (
	"context"
	"time"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
)

// Transform turns the stage into messages and logs them. It first joins the batch's scan, or makes one
// if this process has none. A repeat reports the logged batch.
func (a *Hub) Transform(ctx context.Context, ref BatchRef) (hub.Transformed, error) {
	defer linger(ctx, time.Now())
	if err := watch(ctx, a.Board, health.Hub, "Scan", func() error {
		_, err := a.Hub.Scan(ctx, ref.Batch)
		return err
	}); err != nil {
		return hub.Transformed{}, err
	}
	return attempt(ctx, a.Board, health.Hub, a.Hub.Transform, ref.Batch)
}
