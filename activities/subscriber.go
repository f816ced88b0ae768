package activities

import (
	"cmp"
	"context"
	"strings"

	"go.temporal.io/sdk/activity"

	"github.com/tidings/tidings/internal/monitoring/telemetry"
	"github.com/tidings/tidings/internal/subscriber"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// WriteResult is the result of Write.
type WriteResult struct {
	subscriber.Outcome
	Timing
}

// Write takes one step of a subscriber. A step that has been taken does nothing.
func (s *Subscriber) Write(ctx context.Context, job subscriber.Job) (WriteResult, error) {
	a := startAttempt(ctx, s.Board, job.Subscriber)
	outcome, err := s.Subscriber.Do(ctx, job)
	last := cmp.Or(outcome.LastBatch, job.Last)
	if job.Task == subscriber.Deliver && !job.Loading && last > job.After {
		a.Hub, _, _ = strings.Cut(a.Workflow, "/") // an Apply's id starts with the hub's name
		a.First, a.Last = job.After+1, last
	}
	return WriteResult{Outcome: outcome, Timing: a.timing()}, a.end(ctx, telemetry.Counts{Applied: outcome.Result}, err)
}

// VerifyInput says whose target to verify, and how.
type VerifyInput struct {
	Subscriber string `json:"subscriber"`
	writer.VerifyOptions
}

// Compare verifies a target. The differences name keys, so they go to the store under the workflow's
// run id, and only their counts come back.
func (s *Subscriber) Compare(ctx context.Context, input VerifyInput) (writer.Tally, error) {
	a := startAttempt(ctx, s.Board, input.Subscriber)
	tally, err := s.Subscriber.Verify(ctx, input.Subscriber, activity.GetInfo(ctx).WorkflowExecution.RunID, input.VerifyOptions)
	return tally, a.end(ctx, telemetry.Counts{}, err)
}
