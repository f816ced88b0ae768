package subscriber

import (
	"context"
	"errors"
	"time"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// barrierWait is how long deliveries are held up for the answer to a barrier, at each step.
const barrierWait = 20 * time.Millisecond

// stalledHubPause is the time between barriers while an entity is stalled at the hub.
const stalledHubPause = 5 * time.Second

// sweepBarrier is a barrier that was requested after a load. A hub that is itself still loading has not
// mentioned all its records yet, so a sweep before the barrier would remove rows that still exist.
type sweepBarrier struct {
	generation int           // of the load
	answered   chan struct{} // closed once batch or err is set
	batch      int64
	err        error
	passed     bool
}

// maySweep reports whether the subscriber has passed a barrier since its load. The barrier is requested
// in the background, because it can take as long as the hub's own load.
func (f *follower) maySweep(ctx context.Context, state writer.State) (bool, error) {
	if f.barrierOfSweep == nil || f.barrierOfSweep.generation != state.Generation {
		f.barrierOfSweep = f.requestBarrier(ctx, state.Generation, f.stream.View)
	}
	b := f.barrierOfSweep
	select {
	case <-b.answered:
	case <-time.After(barrierWait):
		return false, nil
	}
	if b.err != nil {
		f.barrierOfSweep = nil
		return false, b.err
	}
	if b.passed {
		return true, nil
	}
	var err error
	b.passed, err = f.Engine.Reached(ctx, state, b.batch)
	return b.passed, err
}

func (f *follower) requestBarrier(ctx context.Context, generation int, view wire.View) *sweepBarrier {
	b := &sweepBarrier{generation: generation, answered: make(chan struct{})}
	feed := f.Engine.Feed
	go func() {
		defer close(b.answered)
		b.batch, b.err = awaitBarrier(ctx, feed, view)
	}()
	return b
}

// awaitBarrier asks again for as long as an entity is stalled at the hub. Only the sweep waits for that entity.
func awaitBarrier(ctx context.Context, feed client.Feed, view wire.View) (batch int64, err error) {
	for {
		barrier, err := feed.Barrier(ctx, view)
		if _, stalled := errors.AsType[*wire.StalledError](err); !stalled {
			return barrier.Batch, err
		}
		if err := sleep.For(ctx, stalledHubPause); err != nil {
			return 0, err
		}
	}
}
