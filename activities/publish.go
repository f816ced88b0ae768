package activities

import (
	"context"
	"time"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
)

// logPatience bounds the wait for Transform, which may be stalled, or undone by a restore of the store.
const logPatience = 5 * time.Second

// Sending is the input of Publish.
type Sending struct {
	BatchRef

	// Ahead says that the batch's Transform may not have ended yet.
	Ahead bool `json:"ahead,omitempty"`
}

// Publish returns once the broker has the batch and all before it. The same messages may go out again.
// If it runs ahead, it waits a little for the batch to be in the log, and else reports TooSoon.
func (a *Hub) Publish(ctx context.Context, s Sending) (hub.Published, error) {
	defer linger(ctx, time.Now())
	if s.Ahead && !a.logged(ctx, s.Batch) {
		return hub.Published{TooSoon: true}, nil
	}
	return attempt(ctx, a.Board, health.Hub, a.Hub.Publish, s.Batch)
}

func (a *Hub) logged(ctx context.Context, batch int64) bool {
	defer beat(ctx)()
	ctx, stop := context.WithTimeout(ctx, logPatience)
	defer stop()
	return a.Hub.Await(ctx, batch-1, hub.OthersPoll) == nil
}
