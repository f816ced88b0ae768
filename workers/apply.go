package workers

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/semaphore"

	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/subscriber"
)

const (
	appliesAtOnce    = 4                      // more would starve the hub's own calls to Temporal
	applySlotTimeout = 250 * time.Millisecond // so that a slow or dead target delays no other

	// askAfter is how long a follower counts on its step being taken in this process, before it asks Temporal too.
	askAfter      = 200 * time.Millisecond
	abandonPoll   = 3 * time.Second
	resultTimeout = 20 * time.Second
)

// runStep is the subscriber.Runner.
func (h *host) runStep(ctx context.Context, g *guest, hub string, job subscriber.Job) error {
	select {
	case <-g.taken: // of an earlier step
	default:
	}
	if h.crowded() && !job.Long && !job.Large {
		needsApply, err := h.runInGroup(ctx, g, hub, job)
		if err != nil || !needsApply {
			return err
		}
	}
	return h.runApply(ctx, g, hub, job)
}

// runApply has a step taken by a workflow of its own. The workflow's id names the site, as its queue does. Otherwise an Apply
// that another site's subscriber of this name left open, on a queue that nobody polls, would block this one for ever.
func (h *host) runApply(ctx context.Context, g *guest, hub string, job subscriber.Job) error {
	release, err := takeSlot(ctx, h.applySlots)
	if err != nil {
		return err
	}
	defer release()
	options := client.StartWorkflowOptions{
		ID:            fmt.Sprintf("%s/apply/%s/step-%d/%s", hub, job.Subscriber, job.Step, h.site.Store.UID),
		TaskQueue:     h.queue(),
		StaticSummary: summary(job),
	}
	run, err := h.temporal.start(ctx, options, labelsOf(hub, job), "Apply", job)
	if err != nil {
		return err
	}
	timer := time.AfterFunc(applySlotTimeout, release)
	defer timer.Stop()
	waiting, stop := context.WithTimeout(ctx, resultTimeout)
	defer stop()
	go func() {
		defer stop()
		h.awaitEnd(waiting, run)
	}()
	g.awaitStep(waiting, job.Step) // however it ended, the target tells what is left to do
	return nil
}

// awaitEnd returns once an Apply or the context has ended.
func (h *host) awaitEnd(ctx context.Context, run client.WorkflowRun) {
	if sleep.For(ctx, askAfter) != nil {
		return
	}
	go func() {
		for sleep.For(ctx, abandonPoll) == nil {
			if h.endIfAbandoned(ctx, run.GetID(), run.GetRunID()) {
				return
			}
		}
	}()
	_ = run.Get(ctx, nil)
}

// awaitStep reports whether this process has taken a step before the context ended.
func (g *guest) awaitStep(ctx context.Context, step int64) bool {
	for {
		select {
		case taken := <-g.taken:
			if taken == step {
				return true
			}
		case <-ctx.Done():
			return false
		}
	}
}

// takeSlot waits for a slot. release may be called any number of times.
func takeSlot(ctx context.Context, slots *semaphore.Weighted) (release func(), err error) {
	if err := slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() { slots.Release(1) }), nil
}

func labelsOf(hub string, job subscriber.Job) labels {
	l := labels{hub: hub, subscriber: job.Subscriber}
	if job.Task == subscriber.Deliver {
		l.firstBatch = min(job.After+1, job.Last) // the later pages of a load stay at one batch
		l.lastBatch = job.Last
	}
	return l
}

func summary(job subscriber.Job) string {
	switch {
	case job.Task == subscriber.Sweep:
		return "Remove from " + job.Subscriber + " the rows that its load did not mention"
	case job.Task == subscriber.Retry:
		return "Retry the parked records of " + job.Subscriber
	case job.Task == subscriber.CatchUp:
		return "Catch up the entities that " + job.Subscriber + " had set aside"
	case job.Loading:
		return fmt.Sprintf("Load records as of batch %d into %s", job.Last, job.Subscriber)
	case job.Last <= job.After+1:
		return fmt.Sprintf("Apply batch %d to %s", job.Last, job.Subscriber)
	}
	return fmt.Sprintf("Apply batches %d to %d to %s", job.After+1, job.Last, job.Subscriber)
}
