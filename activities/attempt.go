package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// HeartbeatInterval is how often a running activity shows that its worker lives.
const HeartbeatInterval = time.Second

// reportAfter is the least time from the start of a batch's early steps to their results. Temporal then
// takes a small batch's three in one workflow task, and is free meanwhile to start the Apply workflows.
const reportAfter = 70 * time.Millisecond

// Unsupported is the type of Temporal's error for a request that makes no sense for its target.
const Unsupported = "Unsupported"

// hopeless gives the failures that no retry heals their types in Temporal.
var hopeless = map[error]string{
	store.ErrPassed: "Refused", hub.ErrNotInLog: "Refused", hub.ErrNoEntity: "Refused", writer.ErrBehind: "Refused", errors.ErrUnsupported: Unsupported,
}

// attempt watches an activity's work and measures it.
func attempt[In, Out any](ctx context.Context, board *health.Board, role string, work func(context.Context, In) (Out, error), in In) (out Out, err error) {
	err = watch(ctx, board, role, activity.GetInfo(ctx).ActivityType.Name, func() (err error) {
		started := time.Now()
		if out, err = work(ctx, in); err == nil || !errors.Is(ctx.Err(), context.Canceled) {
			measure(ctx, role, started, in, out, err != nil)
		}
		return err
	})
	return out, err
}

// watch runs work under a heartbeat, shows a failure on the board for as long as it is retried, and
// turns it into Temporal's kind.
func watch(ctx context.Context, board *health.Board, role, step string, work func() error) error {
	defer beat(ctx)()
	err := work()
	for known, kind := range hopeless {
		if errors.Is(err, known) {
			board.Note(ctx, role, step, nil)
			return temporal.NewNonRetryableApplicationError(err.Error(), kind, nil)
		}
	}
	if board.Note(ctx, role, step, err); err != nil {
		return temporal.NewApplicationError(err.Error(), "Stalled") // flat, as the causes below may quote a row
	}
	return nil
}

// beat sends heartbeats until it is stopped.
func beat(ctx context.Context) (stop func()) {
	beating, stop := context.WithCancel(ctx)
	go func() {
		for sleep.For(beating, HeartbeatInterval); beating.Err() == nil; sleep.For(beating, HeartbeatInterval) {
			activity.RecordHeartbeat(ctx)
		}
	}()
	return stop
}

// linger returns once reportAfter has passed since a step started.
func linger(ctx context.Context, started time.Time) {
	sleep.For(ctx, reportAfter-time.Since(started))
}
