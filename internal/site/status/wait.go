package status

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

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

// Wait returns once the subscribers have applied or parked all that was committed before the call,
// or, given none, once the hub's feed has it. It retries after any failure until the context ends.
func Wait(ctx context.Context, s *site.Site, subscribers []config.Subscriber) error {
	if len(subscribers) == 0 {
		return pollUntil(ctx, "the hub has not caught up", func() (bool, error) {
			_, err := s.Feed.Barrier(ctx, wire.View{})
			return err == nil, err
		})
	}
	var group errgroup.Group
	group.SetLimit(site.MaxParallel)
	for _, def := range subscribers {
		group.Go(func() error { return s.With(def, func(e *writer.Engine) error { return waitForSubscriber(ctx, e) }) })
	}
	return group.Wait()
}

// waitForSubscriber is Wait for one subscriber.
func waitForSubscriber(ctx context.Context, e *writer.Engine) error {
	var barrier wire.Barrier
	err := pollUntil(ctx, "the hub of subscriber "+e.Def.Name+" has not caught up", func() (_ bool, err error) {
		barrier, err = e.Feed.Barrier(ctx, e.Reads())
		return err == nil, err
	})
	if err != nil {
		return err
	}
	checkedStep := int64(-1)
	return pollUntil(ctx, "subscriber "+e.Def.Name+" has not caught up", func() (bool, error) {
		state, err := e.State(ctx)
		if err != nil || state.Step == checkedStep || !state.Settled() {
			return false, err
		}
		reached, err := e.Reached(ctx, state, barrier.Batch)
		if err != nil {
			return false, err
		}
		checkedStep = state.Step // nothing changes before the subscriber's next step
		return reached, nil
	})
}

// WaitForBroker returns once the entities' changes so far have reached the broker.
func WaitForBroker(ctx context.Context, s *site.Site, entities []string) error {
	barrier, err := s.Feed.Barrier(ctx, wire.View{Entities: entities})
	if err != nil {
		return err
	}
	return pollUntil(ctx, "the resync is in the feed, and not yet at the broker", func() (bool, error) {
		waiting, err := s.Store.Log().Unpublished(ctx, barrier.Batch, 1)
		return err == nil && len(waiting) == 0, err
	})
}

// pollUntil polls a condition. If the context ends first, the error gives the missing text and the last failure.
func pollUntil(ctx context.Context, missing string, condition func() (bool, error)) error {
	var last error
	for ctx.Err() == nil {
		done, err := condition()
		if done {
			return nil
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
		return fmt.Errorf("%s: %w", missing, context.Cause(ctx))
	}
	return fmt.Errorf("%s: %w", missing, last)
}
