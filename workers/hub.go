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
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/workflows"
)

const (
	recheck      = 3 * time.Second // that the workflow of the next batch still exists
	overdueAfter = 10 * time.Second
)

// dispatcher starts a workflow for each batch. Any number may run, as a batch's id is fixed.
type dispatcher struct {
	name     string
	hub      *hub.Hub
	temporal *Temporal
	board    *health.Board

	lastBusy time.Time
}

func (d *dispatcher) run(ctx context.Context) {
	d.temporal.work(ctx, d.board, health.Hub, hubQueue(d.name), func(w worker.Worker) {
		w.RegisterWorkflow(workflows.Batch)
		w.RegisterWorkflow(workflows.Archive)
		w.RegisterWorkflow(workflows.Replay)
		w.RegisterWorkflow(workflows.Resync)
		w.RegisterWorkflow(workflows.Timer)
		w.RegisterActivity(&activities.Hub{Hub: d.hub, Board: d.board})
		w.RegisterActivity(&activities.Timers{Hub: d.hub, Board: d.board})
	}, func() {
		var loops sync.WaitGroup
		loops.Go(func() { d.board.Repeat(ctx, health.Hub, "dispatch", d.next) })
		loops.Go(func() { d.board.Repeat(ctx, health.Hub, "recover", d.recover) })
		loops.Go(func() { d.board.Repeat(ctx, health.Hub, "timer", (&timer{dispatcher: d}).keep) })
		loops.Wait()
	})
}

// next starts the next batch once there is work, and waits until it is in the log and for nothing later.
func (d *dispatcher) next(ctx context.Context) error {
	number, err := d.hub.Due(ctx, d.lastBusy, time.Second)
	if err != nil || number == 0 {
		return err
	}
	if err := d.start(ctx, number); err != nil {
		return err
	}
	waiting, stop := context.WithTimeout(ctx, recheck)
	defer stop()
	err = d.hub.Await(waiting, number-1, hub.OthersPoll)
	if d.lastBusy = time.Now(); waiting.Err() != nil {
		return nil
	}
	return err
}

// recover finishes the batches whose workflows were lost or terminated after they were logged.
func (d *dispatcher) recover(ctx context.Context) error {
	number, err := d.hub.Overdue(ctx, overdueAfter)
	if err == nil && number > 0 {
		err = d.start(ctx, number)
	}
	if err == nil {
		sleep.For(ctx, recheck)
	}
	return err
}

func (d *dispatcher) start(ctx context.Context, number int64) error {
	_, err := d.temporal.start(ctx, client.StartWorkflowOptions{
		ID: fmt.Sprintf("%s/batch/%d", d.name, number), TaskQueue: hubQueue(d.name),
		StaticSummary: fmt.Sprintf("Batch %d of hub %s", number, d.name),
	}, []temporal.SearchAttributeUpdate{hubAttribute.ValueSet(d.name), batchAttribute.ValueSet(number)}, "Batch", activities.BatchRef{Batch: number})
	return err
}
