package activities

import (
	"context"
	"time"

	"github.com/tidings/tidings/internal/health"
	"github.com/tidings/tidings/internal/hub"
)

// Publish waits until the batch is in the log, and returns once the broker has it and all before it.
// The same messages may go out again.
func (a *Hub) Publish(ctx context.Context, ref BatchRef) (hub.Published, error) {
	defer linger(ctx, time.Now())
	if err := watch(ctx, a.Board, health.Hub, "log", func() error { return a.Hub.Await(ctx, ref.Batch-1, hub.OthersPoll) }); err != nil {
		return hub.Published{}, err
	}
	return attempt(ctx, a.Board, health.Hub, a.Hub.Publish, ref.Batch)
}
