// Package subscriber keeps one target up to date with its hub. A follower decides what is due and starts
// a workflow for each step. The workflow's activity, in this process or another, takes the step.
package subscriber

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
)

// KeepHistory is how long the store remembers what was applied and verified.
const KeepHistory = 30 * 24 * time.Hour

// Subscriber is safe for concurrent use.
type Subscriber struct {
	Engine *writer.Engine
	Site   store.Site
	Broker *client.Broker // nil: only pull
	Board  *health.Board

	// Rest, if it is not zero, is how long the follower leaves its target alone while nothing arrives and nothing is wrong.
	// It takes the place of the usual times between reviews and between reads of the feed.
	Rest func() time.Duration

	// cached is the step whose workflow this process has started. It saves reading the feed again.
	cached atomic.Pointer[step]

	verifying sync.Mutex
}

// step is a job with the target's state and the messages that it needs.
type step struct {
	engine   *writer.Engine // that read the state
	job      Job
	state    writer.State
	delivery wire.Delivery
}

// Outcome is what a step did.
type Outcome struct {
	writer.Result

	// LastBatch is the batch that the target reached, or 0 if the step was no longer due. It can differ from
	// the job's, because a retry reads the feed again and takes the batches that have come since.
	LastBatch int64 `json:"last_batch,omitempty"`
}

// Do takes a step. One that has been taken already does nothing.
func (s *Subscriber) Do(ctx context.Context, job Job) (Outcome, error) {
	st, err := s.load(ctx, job)
	if err != nil || st == nil {
		return Outcome{}, err
	}
	result, err := s.take(ctx, st)
	if err != nil && !errors.Is(err, target.ErrStale) {
		err = cmp.Or(st.engine.Isolate(ctx, st.state, err), target.ErrStale)
	}
	if errors.Is(err, target.ErrStale) { // another worker has taken this step, or entities were set aside in its place
		return Outcome{}, nil
	}
	if err != nil {
		return Outcome{}, err
	}
	if err := s.saveHistory(ctx, st, result); err != nil {
		slog.WarnContext(ctx, "a step is applied but missing from the history", "subscriber", job.Subscriber, "error", err)
	}
	return Outcome{Result: result, LastBatch: st.delivery.Batch}, nil
}

// load returns what a job needs: from the cache, once, or else from the target and the feed.
// It returns nil if the job is no longer due.
func (s *Subscriber) load(ctx context.Context, job Job) (*step, error) {
	cached := s.cached.Load()
	if cached != nil && cached.job == job && s.cached.CompareAndSwap(cached, nil) {
		return cached, nil
	}
	engine, err := s.Engine.Current(ctx)
	if err != nil || engine.Idle() {
		return nil, err
	}
	state, err := engine.State(ctx)
	if err != nil || state.Step != job.Step || state.Outdated {
		return nil, err
	}
	if job.Task != Deliver {
		return &step{engine: engine, job: job, state: state, delivery: wire.Delivery{Batch: state.Batch}}, nil
	}
	view, err := engine.View(ctx)
	if err != nil {
		return nil, err
	}
	fetched, err := client.Fetch(ctx, engine.Feed, wire.Query{View: view, Cursor: state.Cursor})
	if errors.Is(err, wire.ErrGone) { // the follower starts a reload
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &step{engine: engine, job: job, state: state, delivery: fetched.Delivery}, nil
}

func (s *Subscriber) take(ctx context.Context, st *step) (writer.Result, error) {
	switch st.job.Task {
	case Sweep:
		return st.engine.Sweep(ctx, st.state)
	case CatchUp:
		return st.engine.CatchUp(ctx, st.state)
	case Retry:
		return st.engine.Retry(ctx, st.state)
	}
	return st.engine.Apply(ctx, st.state, st.delivery)
}

func (s *Subscriber) saveHistory(ctx context.Context, st *step, result writer.Result) error {
	if result == (writer.Result{}) {
		return nil
	}
	applied := store.Applied{
		After:   st.job.After,
		Last:    st.delivery.Batch,
		Loading: st.job.Loading,
		Written: result.Written,
		Removed: result.Removed,
		Parked:  result.Parked,
	}
	err := s.Site.Applies().Save(ctx, st.job.Subscriber, applied, KeepHistory)
	if err != nil || result.Events == nil {
		return err
	}
	return s.Site.Events().AddCounts(ctx, st.job.Subscriber, *result.Events)
}
