package status

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

const (
	pollInterval = 25 * time.Millisecond
	pollBackoff  = 500 * time.Millisecond
)

// CatchUp returns once a subscriber has applied or parked all that the hub could publish of what was committed
// before the call. Unlike Wait, it does not say that the target is equal.
func CatchUp(ctx context.Context, s *site.Site, def config.Subscriber) error {
	err := s.With(def, func(e *writer.Engine) error {
		_, err := catchUp(ctx, e)
		return err
	})
	return explain(ctx, s, []config.Subscriber{def}, "subscriber "+def.Name, err)
}

func catchUp(ctx context.Context, e *writer.Engine) (state writer.State, err error) {
	err = withCurrentEntities(ctx, e, func(ctx context.Context, e *writer.Engine) (err error) {
		state, err = passBarrier(ctx, e)
		return err
	})
	return state, err
}

func passBarrier(ctx context.Context, e *writer.Engine) (writer.State, error) {
	var barrier wire.Barrier
	err := pollUntil(ctx, func() (_ bool, err error) {
		barrier, err = e.Feed.Barrier(ctx, e.Reads())
		return err == nil, err
	})
	if err != nil {
		return writer.State{}, err
	}
	return awaitBatch(ctx, e, barrier.Batch)
}

// awaitBatch returns a subscriber's state once it has applied or parked all that the hub has for it up to a batch.
func awaitBatch(ctx context.Context, e *writer.Engine, batch int64) (state writer.State, err error) {
	checkedStep := int64(-1)
	err = pollUntil(ctx, func() (bool, error) {
		state, err = e.State(ctx)
		if err != nil {
			return false, err
		}
		if state.Step == checkedStep || !state.Settled() {
			return false, troubleError(state.Stalled())
		}
		reached, err := e.Reached(ctx, state, batch)
		if err != nil {
			return false, err
		}
		checkedStep = state.Step // nothing changes before the subscriber's next step
		return reached, nil
	})
	return state, err
}

// troubleError returns the first of a target's troubles as an error, or nil.
func troubleError(troubles []writer.Trouble) error {
	if len(troubles) == 0 {
		return nil
	}
	return fmt.Errorf("entity %s: %s", troubles[0].Entity, troubles[0].Reason)
}

// WaitForBroker returns once the entities' changes so far have reached the broker.
func WaitForBroker(ctx context.Context, s *site.Site, entities []string) error {
	barrier, err := s.Feed.Barrier(ctx, wire.View{Entities: entities})
	if err != nil {
		return explain(ctx, s, nil, "the hub", err)
	}
	err = pollUntil(ctx, func() (bool, error) {
		waiting, err := s.Store.Log().Unpublished(ctx, barrier.Batch, 1)
		return err == nil && len(waiting) == 0, err
	})
	if err != nil {
		return fmt.Errorf("the resync is in the feed, and not yet at the broker: %w", err)
	}
	return nil
}

// finalError is a failure that waiting does not mend.
type finalError struct{ error }

func finalf(format string, args ...any) error { return finalError{fmt.Errorf(format, args...)} }

// pollUntil polls a condition until it holds or gives a finalError. If the context ends first, the error has the last failure.
func pollUntil(ctx context.Context, condition func() (bool, error)) error {
	var last error
	for ctx.Err() == nil {
		done, err := condition()
		if done {
			return nil
		}
		if _, final := errors.AsType[finalError](err); final {
			return err
		}
		if ctx.Err() == nil {
			last = err
		}
		sleep.For(ctx, pollInterval)
		if err != nil {
			sleep.For(ctx, pollBackoff)
		}
	}
	if last == nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w: %w", context.Cause(ctx), last)
}
