// Package subscriber keeps one target up with its hub. A follower gathers what is due and starts a
// workflow for each step; the workflow's activity, in this process or another, takes the step.
package subscriber

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
)

// KeepHistory is how long the store remembers what was applied and verified.
const KeepHistory = 30 * 24 * time.Hour

// Task is what a step does.
type Task string

// The tasks.
const (
	Deliver Task = "deliver" // apply what follows the cursor
	Sweep   Task = "sweep"   // remove what the latest load did not mention
	Retry   Task = "retry"   // try parked records again
)

// Job names a step. It is a workflow's input, so it holds no cursor, key or row.
type Job struct {
	Subscriber string `json:"subscriber"`
	Step       int64  `json:"step"`
	Task       Task   `json:"task"`
	After      int64  `json:"after_batch"`
	Last       int64  `json:"last_batch"`
	Loading    bool   `json:"loading,omitempty"`
}

// Subscriber is safe for concurrent use.
type Subscriber struct {
	Engine *writer.Engine
	Site   store.Site
	Broker *client.Broker // nil: only pull
	Board  *health.Board

	offered atomic.Pointer[offer]
}

// offer is a job with what the follower already holds for it, which saves reading the feed again.
type offer struct {
	job      Job
	state    writer.State
	delivery wire.Delivery
	taken    chan struct{} // closed once the step is over
}

// Do takes a step. One that has been taken already does nothing.
func (s *Subscriber) Do(ctx context.Context, job Job) (writer.Result, error) {
	o := s.offered.Load()
	if o == nil || o.job != job || !s.offered.CompareAndSwap(o, nil) {
		var err error
		if o, err = s.gather(ctx, job); o == nil {
			return writer.Result{}, err
		}
	}
	result, err := s.take(ctx, o)
	if err != nil && !errors.Is(err, target.ErrStale) {
		return writer.Result{}, err
	}
	applied := store.Applied{After: job.After, Last: o.delivery.Batch, Loading: job.Loading, Written: result.Written, Removed: result.Removed, Parked: result.Parked}
	o.delivery.Messages = nil
	if close(o.taken); err != nil {
		return writer.Result{}, nil //nolint:nilerr // another worker has taken this step
	}
	if result != (writer.Result{}) {
		err := s.Site.Applies().Save(ctx, job.Subscriber, applied, KeepHistory)
		if err == nil && result.Events != nil {
			err = s.Site.Events().AddCounts(ctx, job.Subscriber, *result.Events)
		}
		if err != nil {
			slog.WarnContext(ctx, "a step is applied but missing from the history", "subscriber", job.Subscriber, "error", err)
		}
	}
	return result, nil
}

// gather reads what a job needs from the target and the feed. It returns nil if the job is past.
func (s *Subscriber) gather(ctx context.Context, job Job) (*offer, error) {
	state, err := s.Engine.State(ctx)
	if err != nil || state.Step != job.Step || state.Outdated {
		return nil, err
	}
	o := &offer{job: job, state: state, delivery: wire.Delivery{Batch: state.Batch}, taken: make(chan struct{})}
	if job.Task != Deliver {
		return o, nil
	}
	view, err := s.Engine.View(ctx)
	if err != nil {
		return nil, err
	}
	fetched, err := client.Fetch(ctx, s.Engine.Feed, wire.Query{View: view, Cursor: state.Cursor})
	if errors.Is(err, wire.ErrGone) {
		return nil, nil // the follower reloads
	}
	if o.delivery = fetched.Delivery; err != nil {
		return nil, err
	}
	return o, nil
}

func (s *Subscriber) take(ctx context.Context, o *offer) (writer.Result, error) {
	switch o.job.Task {
	case Sweep:
		return s.Engine.Sweep(ctx, o.state)
	case Retry:
		return s.Engine.Retry(ctx, o.state)
	}
	return s.Engine.Apply(ctx, o.state, o.delivery)
}

// Verify compares the target with the hub, and keeps the findings in the store under a run's id,
// since they name keys.
func (s *Subscriber) Verify(ctx context.Context, run string, how writer.VerifyOptions) (writer.Tally, error) {
	findings, err := s.Engine.Verify(ctx, how)
	if err != nil {
		return writer.Tally{}, err
	}
	body, err := json.Marshal(findings, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		err = s.Site.Verifications().Save(ctx, store.Verification{Run: run, Subscriber: s.Engine.Def.Name, Findings: body}, KeepHistory)
	}
	return findings.Tally, err
}
