package activities

import (
	"context"
	"time"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
)

// Prune deletes what is past its retention, in bounded steps.
func (a *Hub) Prune(ctx context.Context, now time.Time) (hub.Pruned, error) {
	return attempt(ctx, a.Board, health.Hub, a.Hub.Prune, now)
}
