package activities

import (
	"context"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
)

// MarkNotified tells the source that the batch is out, which frees its changes for the archive.
func (a *Hub) MarkNotified(ctx context.Context, ref BatchRef) (hub.Notified, error) {
	return attempt(ctx, a.Board, health.Hub, a.Hub.MarkNotified, ref.Batch)
}
