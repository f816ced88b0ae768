package workers

import (
	"context"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/sleep"
)

const (
	timerPoll = 200 * time.Millisecond

	// timerResolution is the least time between two releases, which bounds the number of workflows that
	// many scheduled events need.
	timerResolution = 250 * time.Millisecond
)

// eventTimer keeps one Timer workflow set for a hub's first scheduled event.
type eventTimer struct {
	*dispatcher

	due       time.Time // zero without a Timer
	startedAt time.Time
}

// update replaces the Timer if another event has become the first.
func (t *eventTimer) update(ctx context.Context) error {
	sleep.For(ctx, sleep.UntilTick(timerPoll))
	due, err := t.hub.NextRelease(ctx)
	if err != nil {
		return nil //nolint:nilerr // the dispatcher reports it; with the cached head, this step would seem to recover and fail by turns
	}
	if !due.IsZero() {
		due = due.UTC().Add(timerResolution - 1).Truncate(timerResolution)
	}
	if !due.Equal(t.due) {
		t.cancel(ctx)
	} else if !t.needsRestart() {
		return nil
	}
	if !due.IsZero() {
		options := client.StartWorkflowOptions{ID: t.id(due), TaskQueue: hubQueue(t.name), StaticSummary: "Release the events that are due"}
		if _, err := t.temporal.start(ctx, options, labels{hub: t.name}, "Timer", activities.DueTime{At: due}); err != nil {
			return err
		}
	}
	t.due = due
	t.startedAt = time.Now()
	return nil
}

func (t *eventTimer) id(due time.Time) string {
	return t.name + "/timer/" + due.Format("2006-01-02T15:04:05.000Z")
}

// needsRestart reports whether to start the Timer again. That does nothing unless it was terminated or
// Temporal has lost it, and is done more often as its time comes near.
func (t *eventTimer) needsRestart() bool {
	interval := min(max(time.Until(t.due)/2, restartInterval), time.Minute)
	return !t.due.IsZero() && time.Since(t.startedAt) >= interval
}

// cancel ends the Timer, unless it is about to fire. One that is left fires to no effect.
func (t *eventTimer) cancel(ctx context.Context) {
	if time.Until(t.due) <= restartInterval {
		return
	}
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	_ = t.temporal.CancelWorkflow(ctx, t.id(t.due), "")
}
