package workflows

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// localTimeout is how long a step may run where an operator cannot see it.
const localTimeout = 2 * time.Second

// runStep runs an activity that is safe to repeat.
//
// A round trip through Temporal takes longer than a small step's work, so a step is tried once as a
// local activity, unless it is expected to be long. Otherwise, and if that try fails or runs out of time, it is a
// regular activity. That has heartbeats and durable retries, and the web UI shows its attempts and its last error.
func runStep[In, Out any](ctx workflow.Context, long bool, activity func(context.Context, In) (Out, error), input In) (Out, error) {
	var result Out
	if !long {
		local := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
			StartToCloseTimeout: localTimeout,
			RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1},
		})
		err := workflow.ExecuteLocalActivity(local, activity, input).Get(ctx, &result)
		if err == nil || isNonRetryable(err) {
			return result, err
		}
	}
	err := workflow.ExecuteActivity(ctx, activity, input).Get(ctx, &result)
	return result, err
}

func isNonRetryable(err error) bool {
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && failure.NonRetryable()
}
