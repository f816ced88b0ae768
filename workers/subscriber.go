package workers

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/workflows"
)

const (
	slotTimeout   = 250 * time.Millisecond // so that a slow or dead target delays no other
	resultTimeout = 20 * time.Second
)

func runSubscriber(ctx context.Context, s *site.Site, t *Temporal, board *health.Board, def config.Subscriber) {
	var engine *writer.Engine
	opened := board.RetryUntilOK(ctx, def.Name, "target", func(context.Context) (err error) {
		engine, err = s.Engine(def)
		return err
	})
	if !opened {
		return
	}
	defer engine.Close()
	sub := &subscriber.Subscriber{Engine: engine, Site: s.Store, Broker: s.SubscriberBroker(), Board: board}
	register := func(w worker.Worker) {
		w.RegisterWorkflow(workflows.Apply)
		w.RegisterWorkflow(workflows.Verify)
		w.RegisterActivity(&activities.Subscriber{Name: def.Name, Subscriber: sub, Board: board})
	}
	t.work(ctx, board, def.Name, subscriberQueue(s.Store, def.Name), register, func() {
		sub.Follow(ctx, func(ctx context.Context, hub string, job subscriber.Job) error {
			return t.runApply(ctx, s.Store, hub, job)
		})
	})
}

// runApply is the subscriber.Runner. The workflow's id names the site, as its queue does. Otherwise an Apply that
// another site's subscriber of this name left open, on a queue that nobody polls, would block this one for ever.
func (t *Temporal) runApply(ctx context.Context, home store.Site, hub string, job subscriber.Job) error {
	if err := t.subscriberSlots.Acquire(ctx, 1); err != nil {
		return err
	}
	release := sync.OnceFunc(func() { t.subscriberSlots.Release(1) })
	defer release()
	options := client.StartWorkflowOptions{
		ID:            fmt.Sprintf("%s/apply/%s/step-%d/%s", hub, job.Subscriber, job.Step, home.UID),
		TaskQueue:     subscriberQueue(home, job.Subscriber),
		StaticSummary: summary(job),
	}
	run, err := t.start(ctx, options, labelsOf(hub, job), "Apply", job)
	if err != nil {
		return err
	}
	timer := time.AfterFunc(slotTimeout, release)
	defer timer.Stop()
	waiting, stop := context.WithTimeout(ctx, resultTimeout)
	defer stop()
	_ = run.Get(waiting, nil) // however it ended, the target tells what is left to do
	return nil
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
