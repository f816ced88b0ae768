package activities

import (
	"context"
	"time"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
)

// Scan fixes which committed changes make the batch, and stages their records. It may be repeated.
func (a *Hub) Scan(ctx context.Context, ref BatchRef) (hub.Scanned, error) {
	defer linger(ctx, time.Now())
	return attempt(ctx, a.Board, health.Hub, a.Hub.Scan, ref.Batch)
}
