package activities

import (
	"context"

	"go.temporal.io/sdk/activity"

	"github.com/tidings/tidings/internal/subscriber/writer"
)

// Compare verifies a target. The differences name keys, so they go to the store under the workflow's
// run id, and only their counts come back.
func (a *Subscriber) Compare(ctx context.Context, how writer.VerifyOptions) (writer.Tally, error) {
	run := activity.GetInfo(ctx).WorkflowExecution.RunID
	return attempt(ctx, a.Board, a.Name, func(ctx context.Context, how writer.VerifyOptions) (writer.Tally, error) {
		return a.Subscriber.Verify(ctx, run, how)
	}, how)
}
