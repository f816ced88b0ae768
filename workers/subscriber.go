package workers

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/workflows"
)

const (
	// A step that this process takes is over sooner than Temporal could tell, so it is asked only after this.
	localPatience  = 250 * time.Millisecond
	resultPatience = 20 * time.Second
)

func runSubscriber(ctx context.Context, s *site.Site, t *Temporal, board *health.Board, def config.Subscriber) {
	var engine *writer.Engine
	if !board.RetryUntilOK(ctx, def.Name, "target", func(context.Context) (err error) {
		engine, err = s.Engine(def)
		return err
	}) {
		return
	}
	defer engine.Close()
	sub := &subscriber.Subscriber{Engine: engine, Site: s.Store, Broker: s.SubscriberBroker(), Board: board}
	t.work(ctx, board, def.Name, subscriberQueue(s.Store, def.Name), func(w worker.Worker) {
		w.RegisterWorkflow(workflows.Apply)
		w.RegisterWorkflow(workflows.Verify)
		w.RegisterActivity(&activities.Subscriber{Name: def.Name, Subscriber: sub, Board: board})
	}, func() {
		sub.Follow(ctx, func(ctx context.Context, hub string, job subscriber.Job, taken <-chan struct{}) error {
			return t.apply(ctx, s.Store, hub, job, taken)
		})
	})
}

// apply fills subscriber.Runner. The workflow's id names the site as its queue does, or else one that
// a namesake left open, on a queue that nobody polls, would stand in for it for ever.
func (t *Temporal) apply(ctx context.Context, home store.Site, hub string, job subscriber.Job, taken <-chan struct{}) error {
	if err := t.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	yield := sync.OnceFunc(func() { t.turns.Release(1) })
	defer yield()
	run, err := t.start(ctx, client.StartWorkflowOptions{
		ID:        fmt.Sprintf("%s/apply/%s/%d/%s", hub, job.Subscriber, job.Step, home.UID),
		TaskQueue: subscriberQueue(home, job.Subscriber), StaticSummary: summary(job),
	}, []temporal.SearchAttributeUpdate{
		hubAttribute.ValueSet(hub), subscriberAttribute.ValueSet(job.Subscriber), batchAttribute.ValueSet(job.Last),
	}, "Apply", job)
	if err != nil {
		return err
	}
	waiting, stop := context.WithTimeout(ctx, resultPatience)
	defer stop()
	go func() {
		defer stop()
		if sleep.For(waiting, localPatience); waiting.Err() == nil {
			yield()                   // a slow or dead target delays no other
			_ = run.Get(waiting, nil) // however it ended, the target tells what is left to do
		}
	}()
	select {
	case <-taken:
	case <-waiting.Done():
	}
	return nil
}

func summary(job subscriber.Job) string {
	switch {
	case job.Task == subscriber.Sweep:
		return "Sweep out of " + job.Subscriber + " what its load did not mention"
	case job.Task == subscriber.Retry:
		return "Retry the parked records of " + job.Subscriber
	case job.Loading:
		return fmt.Sprintf("Load records as of batch %d into %s", job.Last, job.Subscriber)
	case job.Last == job.After+1:
		return fmt.Sprintf("Apply batch %d to %s", job.Last, job.Subscriber)
	}
	return fmt.Sprintf("Apply batches %d to %d to %s", job.After+1, job.Last, job.Subscriber)
}
