package activities

import (
	"context"

	"github.com/tidings/tidings/internal/health"
	"github.com/tidings/tidings/internal/hub"
)

// Publish returns once the broker has the batch and all before it. The same messages may go out again.
func (a *Hub) Publish(ctx context.Context, ref BatchRef) (hub.Published, error) {
	return attempt(ctx, a.Board, health.Hub, a.Hub.Publish, ref.Batch)
}
