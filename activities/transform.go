package activities

import (
	"context"

	"github.com/tidings/tidings/internal/health"
	"github.com/tidings/tidings/internal/hub"
)

// Transform turns the stage into messages and logs them. A repeat reports the logged batch.
func (a *Hub) Transform(ctx context.Context, ref BatchRef) (hub.Transformed, error) {
	return attempt(ctx, a.Board, health.Hub, a.Hub.Transform, ref.Batch)
}
