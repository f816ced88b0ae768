package workers

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/workflows"
)

const (
	restartInterval = 3 * time.Second       // a workflow that is still needed is started again, in case it was lost
	overdueAfter    = 10 * time.Second      // from when a batch is logged until it should be marked notified
	logPoll         = 50 * time.Millisecond // for a batch that another process logs
)

// dispatcher starts a workflow for each batch. Any number may run, as a batch's workflow id is fixed.
type dispatcher struct {
	name     string
	hub      *hub.Hub
	log      store.Log
	temporal *Temporal
	board    *health.Board

	lastBusy time.Time
	pace     pace
}

func (d *dispatcher) run(ctx context.Context) {
	register := func(w worker.Worker) {
		w.RegisterWorkflow(workflows.Batch)
		w.RegisterWorkflow(workflows.Archive)
		w.RegisterWorkflow(workflows.Replay)
		w.RegisterWorkflow(workflows.Resync)
		w.RegisterWorkflow(workflows.Audit)
		w.RegisterWorkflow(workflows.Timer)
		w.RegisterActivity(&activities.Hub{Name: d.name, Hub: d.hub, Board: d.board})
	}
	// The log is read without Temporal, so that an outage does not make the source keep it.
	var reader sync.WaitGroup
	defer reader.Wait()
	reader.Go(func() { d.board.Repeat(ctx, health.Hub, "log", d.readLog) })
	d.temporal.work(ctx, d.board, health.Hub, hubQueue(d.name), register, func() {
		events := &eventTimer{dispatcher: d}
		var loops sync.WaitGroup
		loops.Go(func() { d.board.Repeat(ctx, health.Hub, "dispatch", d.startNext) })
		loops.Go(func() { d.board.Repeat(ctx, health.Hub, "recover", d.restartOverdue) })
		loops.Go(func() { d.board.Repeat(ctx, health.Hub, "timer", events.update) })
		loops.Go(func() { d.board.Repeat(ctx, health.Hub, "watch", d.hub.Watch) })
		loops.Go(func() { d.board.Repeat(ctx, health.Hub, "audit", d.hub.KeepAuditing) })
		loops.Wait()
	})
}

func (d *dispatcher) readLog(ctx context.Context) error {
	return d.hub.ReadLog(ctx, func() { d.board.Note(ctx, health.Hub, "log", nil) })
}

// startNext starts the next batch once there is work. It waits until the batch is in the log, but not until
// it is published.
func (d *dispatcher) startNext(ctx context.Context) error {
	next, err := d.hub.Due(ctx, d.lastBusy, time.Second)
	if err != nil || next.Number == 0 {
		return err
	}
	started := time.Now()
	if err := d.start(ctx, next); err != nil {
		return err
	}
	waiting, stop := context.WithTimeout(ctx, restartInterval)
	defer stop()
	err = d.hub.Await(waiting, next.Number-1, logPoll)
	d.lastBusy = time.Now()
	if waiting.Err() != nil {
		return nil
	}
	if err != nil || next.Large {
		return err
	}
	return d.pauseAfter(ctx, next.Number, started)
}

// pauseAfter lets changes gather after a small batch.
func (d *dispatcher) pauseAfter(ctx context.Context, number int64, started time.Time) error {
	batch, err := d.log.Batch(ctx, number)
	if err != nil {
		return err
	}
	sleep.For(ctx, time.Until(d.pace.next(started, max(batch.Changes, batch.Entries))))
	return nil
}

// restartOverdue finishes the batches whose workflows failed, were terminated or were lost after they were logged.
func (d *dispatcher) restartOverdue(ctx context.Context) error {
	number, err := d.hub.Overdue(ctx, overdueAfter)
	if err != nil {
		return err
	}
	if number > 0 {
		if err := d.start(ctx, hub.NextBatch{Number: number}); err != nil {
			return err
		}
	}
	sleep.For(ctx, sleep.UntilTick(restartInterval))
	return nil
}

func (d *dispatcher) start(ctx context.Context, batch hub.NextBatch) error {
	options := client.StartWorkflowOptions{
		ID:            fmt.Sprintf("%s/batch/%d", d.name, batch.Number),
		TaskQueue:     hubQueue(d.name),
		StaticSummary: fmt.Sprintf("Batch %d of hub %s", batch.Number, d.name),
	}
	input := workflows.BatchInput{BatchRef: activities.BatchRef{Batch: batch.Number}, Large: batch.Large}
	_, err := d.temporal.start(ctx, options, labels{hub: d.name, firstBatch: batch.Number, lastBatch: batch.Number}, "Batch", input)
	return err
}
