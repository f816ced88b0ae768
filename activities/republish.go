package activities

import (
	"context"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
)

// Republish sends a logged batch's messages again.
func (a *Hub) Republish(ctx context.Context, ref BatchRef) (hub.Published, error) {
	return attempt(ctx, a.Board, health.Hub, a.Hub.Replay, ref.Batch)
}
