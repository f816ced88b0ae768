package subscriber

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
)

const (
	idlePatience = time.Minute
	sweepPoll    = 200 * time.Millisecond
)

// Runner has a job done by a workflow. It returns once taken is closed or the workflow has ended,
// and may also give up waiting.
type Runner func(ctx context.Context, hub string, job Job, taken <-chan struct{}) error

// follower decides on a subscriber's steps. Several may follow one target, and then race for each.
type follower struct {
	*Subscriber
	run Runner

	hub       string
	stream    *client.Stream
	choreLast bool // chores and deliveries take turns
	clearance *clearance
}

// clearance is the hub's word that a generation's load is all there is, without which no sweep starts.
type clearance struct {
	generation int
	known      chan struct{} // closed when batch or err is set
	batch      int64
	err        error
	granted    bool
}

// Follow runs until the context ends.
func (s *Subscriber) Follow(ctx context.Context, run Runner) {
	f := &follower{Subscriber: s, run: run}
	defer f.closeStream()
	s.Board.Repeat(ctx, s.Engine.Def.Name, "follow", func(ctx context.Context) error {
		err := f.step(ctx)
		if errors.Is(err, target.ErrStale) {
			return nil
		}
		if err != nil {
			f.closeStream()
			s.Engine.Forget()
		}
		return err
	})
}

func (f *follower) openStream(ctx context.Context) error {
	name := f.Engine.Def.Name
	view, err := f.Engine.View(ctx)
	if err != nil {
		return err
	}
	hub, err := f.Engine.Feed.Hub(ctx)
	if err != nil {
		return err
	}
	f.hub = hub.Name
	f.stream, err = client.Open(ctx, client.Options{
		Name: name, Feed: f.Engine.Feed, View: view, Broker: f.Broker,
		OnBroker:  func(err error) { f.Board.Note(ctx, name, "broker", err) },
		OnSkipped: func() { f.Board.Skip(name) },
	})
	return err
}

func (f *follower) closeStream() {
	if f.stream != nil {
		f.stream.Close()
		f.stream = nil
	}
}

func (f *follower) step(ctx context.Context) error {
	// The first step goes as far as a delivery, but does not wait long for one: its outcome tells whether a stall is over.
	first := f.stream == nil
	if first {
		if err := f.openStream(ctx); err != nil {
			return err
		}
	}
	state, err := f.Engine.State(ctx)
	if err != nil {
		return err
	}
	if state.Outdated {
		return f.Engine.Reload(ctx, state)
	}
	if state.Unclaimed {
		return f.Engine.Claim(ctx, state)
	}
	chore, patience, err := f.chore(ctx, state)
	if err != nil {
		return err
	}
	if f.choreLast = chore != "" && !f.choreLast; f.choreLast {
		return f.offer(ctx, chore, state, wire.Delivery{Batch: state.Batch})
	}
	if f.stream.Parked = state.Parked; first {
		patience = min(patience, sweepPoll)
	}
	delivery, err := f.stream.Next(ctx, state.Cursor, patience)
	switch {
	case errors.Is(err, wire.ErrGone):
		slog.WarnContext(ctx, "the hub does not know the cursor; loading afresh", "subscriber", f.Engine.Def.Name)
		f.closeStream()
		f.Engine.Forget()
		return f.Engine.Reload(ctx, state)
	case err != nil || delivery.Cursor == state.Cursor:
		return err
	case len(delivery.Messages) == 0: // only the cursor moves, which is no work for a workflow
		_, err = f.Engine.Apply(ctx, state, delivery)
		return err
	}
	return f.offer(ctx, Deliver, state, delivery)
}

// chore returns the task that is due besides deliveries, or else how long none will be.
func (f *follower) chore(ctx context.Context, state writer.State) (Task, time.Duration, error) {
	patience := idlePatience
	if state.Sweep != nil && !state.Loading {
		if cleared, err := f.cleared(ctx, state); cleared || err != nil {
			return Sweep, 0, err
		}
		patience = sweepPoll
	}
	if state.Parked > 0 && !state.Loading {
		if patience = min(patience, time.Until(state.Retry.At)); patience <= 0 {
			return Retry, 0, nil
		}
	}
	return "", patience, nil
}

// cleared reports whether the subscriber has passed a barrier of the hub since its load.
func (f *follower) cleared(ctx context.Context, state writer.State) (_ bool, err error) {
	c := f.clearance
	if c == nil || c.generation != state.Generation {
		c = &clearance{generation: state.Generation, known: make(chan struct{})}
		f.clearance = c
		go func(view wire.View) {
			defer close(c.known)
			barrier, err := f.Engine.Feed.Barrier(ctx, view)
			c.batch, c.err = barrier.Batch, err
		}(f.stream.View)
	}
	select {
	case <-c.known:
	case <-time.After(sweepPoll / 10):
		return false, nil
	}
	if c.err != nil {
		f.clearance = nil
		return false, c.err
	}
	if !c.granted {
		c.granted, err = f.Engine.Reached(ctx, state, c.batch)
	}
	return c.granted, err
}

func (f *follower) offer(ctx context.Context, task Task, state writer.State, d wire.Delivery) error {
	job := Job{Subscriber: f.Engine.Def.Name, Step: state.Step, Task: task, After: state.Batch, Last: d.Batch, Loading: state.Loading}
	taken := make(chan struct{})
	f.offered.Store(&offer{job, state, d, taken})
	defer f.offered.Store(nil)
	return f.run(ctx, f.hub, job, taken)
}
