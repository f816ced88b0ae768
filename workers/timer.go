package workers

import (
	"context"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/sleep"
)

const (
	timerPoll = 200 * time.Millisecond

	// timerGrain is the least time between two releases, which bounds the workflows that a crowd of
	// scheduled events needs.
	timerGrain = 250 * time.Millisecond
)

// timer keeps one Timer workflow set for a hub's first held event.
type timer struct {
	*dispatcher

	due       time.Time
	id        string
	checkedAt time.Time
}

func (t *timer) keep(ctx context.Context) error {
	sleep.For(ctx, timerPoll)
	due, err := t.hub.NextRelease(ctx)
	if err != nil {
		return err
	}
	if !due.IsZero() {
		due = due.UTC().Add(timerGrain - 1).Truncate(timerGrain)
	}
	// Starting it again does nothing, unless it was terminated or Temporal has lost it.
	if due.Equal(t.due) && (due.IsZero() || time.Since(t.checkedAt) < min(max(time.Until(due)/2, recheck), time.Minute)) {
		return nil
	}
	if !due.Equal(t.due) && time.Until(t.due) > recheck {
		cancelling, stop := context.WithTimeout(ctx, callTimeout)
		_ = t.temporal.CancelWorkflow(cancelling, t.id, "") // one that is left fires to no effect
		stop()
	}
	id := t.name + "/timer/" + due.Format("2006-01-02T15:04:05.000Z")
	if !due.IsZero() {
		_, err = t.temporal.start(ctx, client.StartWorkflowOptions{ID: id, TaskQueue: hubQueue(t.name), StaticSummary: "Release the events that are due"},
			[]temporal.SearchAttributeUpdate{hubAttribute.ValueSet(t.name)}, "Timer", activities.Moment{At: due})
	}
	if err == nil {
		t.due, t.id, t.checkedAt = due, id, time.Now()
	}
	return err
}
