// Package activities holds Temporal's activities. Each calls one method of a hub or a subscriber.
// Inputs and results are references and counts, never rows or secrets.
package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/tidings/tidings/internal/apply"
	"github.com/tidings/tidings/internal/health"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber"
)

// HeartbeatInterval is how often a running activity shows that its worker lives.
const HeartbeatInterval = time.Second

// Publisher is what the activities need of a hub.
type Publisher interface {
	Scan(ctx context.Context, batch int64) (hub.Scanned, error)
	Transform(ctx context.Context, batch int64) (hub.Transformed, error)
	Publish(ctx context.Context, batch int64) (hub.Published, error)
	MarkNotified(ctx context.Context, batch int64) (hub.Notified, error)
	Replay(ctx context.Context, batch int64) (hub.Published, error)
	MoveChanges(ctx context.Context, before time.Time) (int, error)
	Prune(ctx context.Context, now time.Time) (hub.Pruned, error)
	Resync(ctx context.Context, entities []string) error
}

// Applier is what the activities need of a subscriber.
type Applier interface {
	Do(ctx context.Context, job subscriber.Job) (apply.Result, error)
	Verify(ctx context.Context, run string, how apply.Verifying) (apply.Tally, error)
}

// Hub holds the activities of a hub's task queue.
type Hub struct {
	Hub   Publisher
	Board *health.Board
}

// Subscriber holds the activities of one subscriber's task queue.
type Subscriber struct {
	Name       string
	Subscriber Applier
	Board      *health.Board
}

// BatchRef names a batch.
type BatchRef struct {
	Batch int64 `json:"batch"`
}

// Unsupported is the type of Temporal's error for a request that makes no sense for its target.
const Unsupported = "Unsupported"

// hopeless gives the failures that no retry heals their types in Temporal.
var hopeless = map[error]string{
	store.ErrPassed: "Refused", hub.ErrNotInLog: "Refused", hub.ErrNoEntity: "Refused", apply.ErrBehind: "Refused", errors.ErrUnsupported: Unsupported,
}

// attempt runs an activity's work under a heartbeat, shows a failure on the board for as long as
// it is retried, and turns it into Temporal's kind.
func attempt[In, Out any](ctx context.Context, board *health.Board, role string, work func(context.Context, In) (Out, error), in In) (Out, error) {
	beating, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for health.Pause(beating, HeartbeatInterval); beating.Err() == nil; health.Pause(beating, HeartbeatInterval) {
			activity.RecordHeartbeat(ctx)
		}
	}()
	started := time.Now()
	out, err := work(ctx, in)
	step := activity.GetInfo(ctx).ActivityType.Name
	if err == nil || !errors.Is(ctx.Err(), context.Canceled) {
		measure(ctx, role, started, in, out, err != nil)
	}
	for known, kind := range hopeless {
		if errors.Is(err, known) {
			board.Note(ctx, role, step, nil)
			return out, temporal.NewNonRetryableApplicationError(err.Error(), kind, nil)
		}
	}
	if board.Note(ctx, role, step, err); err != nil {
		return out, temporal.NewApplicationError(err.Error(), "Stalled") // flat, as the causes below may quote a row
	}
	return out, nil
}
