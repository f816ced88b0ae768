package subscriber

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
)

// How long a follower waits for messages before it looks at the target again.
const (
	recheck   = 5 * time.Second
	idleWait  = time.Minute
	shortWait = 200 * time.Millisecond
)

// Runner has a job done by a workflow. It returns once the workflow has ended, and may also give up waiting.
// Either way, the target tells what is left to do.
type Runner func(ctx context.Context, hub string, job Job) error

// follower decides on a subscriber's steps. Several may follow one target, and then race for each step.
type follower struct {
	*Subscriber
	run Runner

	// Engine is the subscriber's engine for the hub's entities as of setup.
	Engine *writer.Engine
	setup  string

	hub            string
	stream         *client.Stream
	lastWasUpkeep  bool // upkeep and deliveries alternate, so that neither starves
	barrierOfSweep *sweepBarrier
	reviewAt       time.Time        // when the next review is due
	loadStarted    int64            // of the latest load that the follower has seen
	stalled        []writer.Trouble // at the last review

	echoes      echoes
	mayLoop     bool
	mayLoopRead time.Time
}

// Follow runs until the context ends.
func (s *Subscriber) Follow(ctx context.Context, run Runner) {
	f := &follower{Subscriber: s, run: run, Engine: s.Engine}
	defer f.closeStream()
	s.Board.Repeat(ctx, s.Engine.Def.Name, "follow", func(ctx context.Context) error {
		err := f.next(ctx)
		if err != nil {
			// The feed refuses a view with an entity that is gone, and another follower may have taken up a new one.
			changed, _ := f.expand(ctx)
			if changed {
				return nil
			}
		}
		if errors.Is(err, target.ErrStale) { // another follower was faster
			return nil
		}
		if err != nil {
			f.closeStream()
			f.reviewAt = time.Time{}
			f.Engine.InvalidatePlan()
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
		Name:      name,
		Feed:      f.Engine.Feed,
		View:      view,
		Broker:    f.Broker,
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

// next reads the target's state, and has one step taken.
func (f *follower) next(ctx context.Context) error {
	if err := f.expandIfDue(ctx); err != nil {
		return err
	}
	if f.Engine.Idle() {
		return sleep.For(ctx, emptyHubPause)
	}
	reopened := f.stream == nil
	if reopened {
		if err := f.openStream(ctx); err != nil {
			return err
		}
	}
	state, err := f.Engine.State(ctx)
	if err != nil {
		return err
	}
	slowest := state.Slowest()
	f.Board.NoteFigures(store.Figures{Subscriber: f.Engine.Def.Name, Cursor: slowest.Cursor, Batch: slowest.Batch, Parked: state.Parked})
	if state.Outdated {
		return f.Engine.Reload(ctx, state)
	}
	if state.Unclaimed {
		return f.Engine.Claim(ctx, state)
	}
	state, err = f.reviewIfDue(ctx, state)
	if err != nil {
		return err
	}
	awaitsHub, err := f.Engine.AwaitsHub(ctx, state)
	if err != nil {
		return err
	}
	if awaitsHub {
		return sleep.For(ctx, shortWait)
	}
	upkeep, wait, err := f.dueUpkeep(ctx, state)
	if err != nil {
		return err
	}
	runUpkeep := upkeep != "" && !f.lastWasUpkeep
	f.lastWasUpkeep = runUpkeep
	if runUpkeep {
		return f.start(ctx, upkeep, state, wire.Delivery{Batch: state.Batch})
	}
	if reopened {
		wait = min(wait, shortWait) // a stall is shown until this call returns
	}
	return f.deliver(ctx, state, min(wait, max(time.Until(f.reviewAt), shortWait)))
}

// dueUpkeep returns a CatchUp, a Sweep or a Retry if one is due, or else how long none will be.
func (f *follower) dueUpkeep(ctx context.Context, state writer.State) (task Task, wait time.Duration, err error) {
	wait = max(idleWait, f.rest(state))
	if state.Loading {
		return "", wait, nil
	}
	if len(state.CatchingUp()) > 0 {
		return CatchUp, 0, nil
	}
	if state.Sweep != nil {
		state.Aside = nil // the sweep leaves those entities out, so it does not wait for them
		allowed, err := f.maySweep(ctx, state)
		if allowed || err != nil {
			return Sweep, 0, err
		}
		wait = shortWait
	}
	if state.Parked > 0 {
		wait = min(wait, time.Until(state.Retry.At))
	}
	if wait <= 0 {
		return Retry, 0, nil
	}
	return "", wait, nil
}

// deliver waits for the messages that follow the cursor, and has them applied.
func (f *follower) deliver(ctx context.Context, state writer.State, wait time.Duration) error {
	f.stream.Recheck = max(recheck, f.rest(state))
	f.stream.Parked = state.Parked
	f.stream.Name = f.Engine.Def.Name
	if len(state.Aside) > 0 {
		f.stream.Name = "" // see reportSlowest
	}
	delivery, err := f.stream.Next(ctx, state.Cursor, wait)
	switch {
	case errors.Is(err, wire.ErrGone):
		slog.WarnContext(ctx, "the hub does not know the cursor; loading afresh", "subscriber", f.Engine.Def.Name)
		f.closeStream()
		f.Engine.InvalidatePlan()
		return f.Engine.Reload(ctx, state)
	case err != nil || delivery.Cursor == state.Cursor:
		return err
	case len(delivery.Messages) == 0: // only the cursor moves, which needs no workflow
		_, err = f.Engine.Apply(ctx, state, delivery)
		return err
	}
	if pause := f.breakLoops(ctx, delivery); pause > 0 {
		slog.InfoContext(ctx, "a record keeps changing; pausing to see whether it goes round a loop",
			"subscriber", f.Engine.Def.Name, "pause", pause)
		f.closeStream() // so that the next delivery has all that arrives meanwhile
		return sleep.For(ctx, pause)
	}
	return f.start(ctx, Deliver, state, delivery)
}

// breakLoops returns how long to pause instead of applying a delivery. See echoes.
func (f *follower) breakLoops(ctx context.Context, delivery wire.Delivery) time.Duration {
	if delivery.Loading {
		return 0
	}
	if time.Since(f.mayLoopRead) > idleWait {
		f.mayLoop = f.Engine.MayLoop(ctx)
		f.mayLoopRead = time.Now()
	}
	if !f.mayLoop {
		return 0
	}
	pause, looping := f.echoes.observe(time.Now(), delivery)
	f.Engine.ParkLooping(looping)
	return pause
}

func (f *follower) start(ctx context.Context, task Task, state writer.State, delivery wire.Delivery) error {
	job := newJob(f.Engine, task, state, delivery)
	f.cached.Store(&step{engine: f.Engine, job: job, state: state, delivery: delivery})
	defer f.cached.Store(nil)
	return f.run(ctx, f.hub, job)
}
