package status

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// retrySoon is how long Wait waits for a retry of parked records to begin, and then to end.
const retrySoon = 3 * time.Second

// WaitOptions say what Wait accepts, although it makes a target differ from its source.
type WaitOptions struct {
	AllowParked      bool
	AllowDifferences bool // those that the last verify left, and those of a table's columns, which the next would find
}

// Wait returns nil once the subscribers have all that was committed before the call, or, given none, once the hub's
// feed has it. It fails at once for what only a person can change, and waits out any other trouble until the context ends.
func Wait(ctx context.Context, s *site.Site, subscribers []config.Subscriber, options WaitOptions) error {
	if len(subscribers) == 0 {
		_, err := awaitHub(ctx, s.Feed, wire.View{})
		return explain(ctx, s, nil, "the hub", err)
	}
	group, waiting := errgroup.WithContext(ctx)
	group.SetLimit(site.MaxParallel)
	for _, def := range subscribers {
		group.Go(func() error {
			await := func(ctx context.Context, e *writer.Engine) error { return awaitEqual(ctx, s, e, options) }
			err := s.With(def, func(e *writer.Engine) error { return withCurrentEntities(waiting, e, await) })
			if err != nil {
				return &subscriberError{def: def, err: err}
			}
			return nil
		})
	}
	failed, ok := errors.AsType[*subscriberError](group.Wait())
	if !ok {
		return nil
	}
	return explain(ctx, s, []config.Subscriber{failed.def}, "subscriber "+failed.def.Name, failed.err)
}

// subscriberError tells Wait which subscriber failed first.
type subscriberError struct {
	def config.Subscriber
	err error
}

func (e *subscriberError) Error() string { return e.err.Error() }

// explain says whose wait has failed. To a wait that ran out of time, it adds what the status knows of the cause.
func explain(ctx context.Context, s *site.Site, subscribers []config.Subscriber, who string, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() == nil:
		return fmt.Errorf("%s: %w", who, err)
	case errors.Is(context.Cause(ctx), context.Canceled): // nobody waits for the answer
		return fmt.Errorf("%s has not caught up: %w", who, err)
	}
	asking, stop := context.WithTimeout(context.WithoutCancel(ctx), 2*site.RequestTimeout)
	defer stop()
	var causes strings.Builder
	for _, line := range Progress(asking, s, subscribers) {
		causes.WriteString("\n  " + line)
	}
	return fmt.Errorf("%s has not caught up: %w%s", who, err, causes.String())
}

// awaitHub returns a barrier behind which the feed has all that the source had for a view.
func awaitHub(ctx context.Context, feed client.Feed, view wire.View) (barrier wire.Barrier, err error) {
	err = pollUntil(ctx, func() (bool, error) {
		if err := checkNotPaused(ctx, feed, view); err != nil { // a barrier would wait for the end of the pause
			return false, err
		}
		barrier, err = feed.Barrier(ctx, view)
		if err != nil {
			return false, err
		}
		err = checkPublished(ctx, feed, view)
		return err == nil, err
	})
	return barrier, err
}

func checkNotPaused(ctx context.Context, feed client.Feed, view wire.View) error {
	state, err := feed.State(ctx, view)
	if err != nil {
		return err
	}
	for _, e := range state.Entities {
		if e.Paused {
			return finalf("entity %s is paused at the hub; resume it there with: tidings resume entity %s", e.Name, e.Name)
		}
	}
	return nil
}

// checkPublished fails if the feed lacks something of a view although a barrier has passed.
func checkPublished(ctx context.Context, feed client.Feed, view wire.View) error {
	state, err := feed.State(ctx, view)
	if err != nil {
		return err
	}
	for _, e := range state.Entities {
		if e.Stalled != "" {
			return &wire.StalledError{Entity: e.Name, Reason: e.Stalled}
		}
		if e.Unpublishable > 0 {
			return finalf("the hub cannot publish some records of %s (%d); tidings status there says why", e.Name, e.Unpublishable)
		}
	}
	return nil
}

// awaitEqual is Wait for one subscriber.
func awaitEqual(ctx context.Context, s *site.Site, e *writer.Engine, options WaitOptions) error {
	barrier, err := awaitHub(ctx, e.Feed, e.Reads())
	if err != nil {
		return err
	}
	if _, err := awaitBatch(ctx, e, barrier.Batch); err != nil {
		return err
	}
	notes, err := awaitWritable(ctx, e)
	if err != nil {
		return err
	}
	state, err := awaitBatch(ctx, e, barrier.Batch) // a table that has just come back may have to be filled again
	if err != nil {
		return err
	}
	if state.Parked > 0 && !options.AllowParked {
		state, err = awaitRetry(ctx, e, state)
		if err != nil {
			return err
		}
	}
	if options.AllowDifferences {
		return nil
	}
	for _, note := range notes {
		if note.Differs {
			return finalf("%s", note)
		}
	}
	return checkVerified(ctx, s, e.Declared, state)
}

// awaitWritable returns once the target can take every entity. The checkpoint alone does not tell, as no change may be waiting.
func awaitWritable(ctx context.Context, e *writer.Engine) (notes []writer.Note, err error) {
	err = pollUntil(ctx, func() (bool, error) {
		troubles, latest, err := e.ProbeWithNotes(ctx)
		if err != nil {
			return false, err
		}
		notes = latest
		return len(troubles) == 0, troubleError(troubles)
	})
	return notes, err
}

// awaitRetry returns the state once nothing is parked. It gives a retry that is about due its chance, and then fails.
func awaitRetry(ctx context.Context, e *writer.Engine, parked writer.State) (writer.State, error) {
	due := parked.Retry.At
	state := parked
	for time.Until(due).Abs() < retrySoon && (state.Retry.At.Equal(due) || !state.Settled()) {
		if sleep.For(ctx, 4*pollInterval) != nil {
			break
		}
		latest, err := e.State(ctx)
		if err != nil {
			break
		}
		state = latest
	}
	if state.Parked == 0 && state.Settled() {
		return state, nil
	}
	return state, fmt.Errorf("records are parked (%d); see why with: tidings parked list %s%s",
		max(state.Parked, 1), e.Def.Name, firstRefusal(ctx, e))
}

// firstRefusal returns a line on one parked record, or "" if none can be read.
func firstRefusal(ctx context.Context, e *writer.Engine) string {
	for p, err := range e.Parked(ctx) {
		if err == nil {
			return "\n  " + wire.Clip(fmt.Sprintf("%s %s: %s", p.Entity, p.Key, p.Reason))
		}
	}
	return ""
}

func checkVerified(ctx context.Context, s *site.Site, def config.Subscriber, state writer.State) error {
	return pollUntil(ctx, func() (bool, error) {
		proofs, err := s.Store.Verifications().Proofs(ctx)
		if err != nil {
			return false, err
		}
		if n := writer.CurrentProof(proofs[def.Name], def, state).Differences; n > 0 {
			return false, finalf("the last verify left differences (%d); mend them with: tidings verify --repair %s; "+
				"if you have mended them by hand, verify again", n, def.Name)
		}
		return true, nil
	})
}
