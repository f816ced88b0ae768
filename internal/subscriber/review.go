package subscriber

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
)

// reviewInterval is how often a follower looks at the target's tables.
const reviewInterval = 10 * time.Second

// reviewIfDue has the engine look at the target's tables, and returns the state that this leaves.
func (f *follower) reviewIfDue(ctx context.Context, state writer.State) (writer.State, error) {
	started := time.Now()
	if len(state.Aside) > len(f.stalled) && f.reviewAt.After(started.Add(reviewInterval)) { // new trouble ends a rest
		f.reviewAt = started.Add(reviewInterval)
	}
	awaitsRefill := len(state.Refill) > 0 && len(state.Stalled()) == 0
	if started.Before(f.reviewAt) && state.LoadStarted == f.loadStarted && !awaitsRefill {
		return state, nil
	}
	f.Board.Note(ctx, f.Engine.Def.Name, "target", f.Engine.Ping(ctx))
	if err := f.Engine.Review(ctx, state); err != nil {
		return state, err
	}
	interval := max(reviewInterval, 2*time.Since(started)) // a review that waits for a lock holds up deliveries
	f.reviewAt = time.Now().Add(interval)
	state, err := f.Engine.State(ctx)
	if err != nil {
		return state, err
	}
	if state.Outdated || state.Unclaimed {
		return state, target.ErrStale
	}
	if state.LoadStarted != f.loadStarted {
		f.loadStarted = state.LoadStarted
		f.barrierOfSweep = nil
	}
	view, err := f.Engine.View(ctx)
	if err != nil {
		return state, err
	}
	f.reviewAt = time.Now().Add(max(interval, f.rest(state)))
	f.stream.View = view // a foreign key may have changed the order of a load
	f.logStalls(ctx, state.Stalled())
	return state, f.reportSlowest(ctx, state)
}

// rest returns how long the target may be left alone, or zero.
func (f *follower) rest(state writer.State) time.Duration {
	if f.Rest == nil || state.Parked > 0 || len(state.Aside) > 0 {
		return 0
	}
	return f.Rest()
}

// logStalls logs the entities that have stalled or recovered since the last review.
func (f *follower) logStalls(ctx context.Context, stalled []writer.Trouble) {
	for _, t := range stalled {
		if !slices.ContainsFunc(f.stalled, func(was writer.Trouble) bool { return was.Entity == t.Entity && was.Reason == t.Reason }) {
			slog.WarnContext(ctx, "an entity is stalled; the others flow",
				"role", f.Engine.Def.Name, "entity", t.Entity, "reason", t.Reason)
		}
	}
	for _, was := range f.stalled {
		if !f.Engine.Def.HasOwnRule(was.Entity) { // the hub has removed it
			continue
		}
		if !slices.ContainsFunc(stalled, func(t writer.Trouble) bool { return t.Entity == was.Entity }) {
			slog.InfoContext(ctx, "an entity is catching up", "role", f.Engine.Def.Name, "entity", was.Entity)
		}
	}
	f.stalled = stalled
}

// reportSlowest tells the hub the position of the slowest entity, while the stream's own is ahead of it.
func (f *follower) reportSlowest(ctx context.Context, state writer.State) error {
	if len(state.Aside) == 0 {
		return nil
	}
	slowest := state.Slowest()
	query := wire.Query{View: f.stream.View, Limit: 1, Report: wire.Report{Consumer: f.Engine.Def.Name, Parked: state.Parked}}
	if !slowest.Loading {
		query.Cursor = slowest.Cursor
	}
	_, err := f.Engine.Feed.Page(ctx, query)
	if errors.Is(err, wire.ErrGone) { // the entity is loaded again when it catches up
		return nil
	}
	return err
}
