package workflows

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// How long a step may run as a local activity, where an operator cannot see it.
const (
	noLocalTry    time.Duration = 0
	smallLocalTry               = 2 * time.Second
	largeLocalTry               = 30 * time.Second
)

func localTry(large bool) time.Duration {
	if large {
		return largeLocalTry
	}
	return smallLocalTry
}

// runStep runs an activity that is safe to repeat.
//
// A regular activity costs two trips through Temporal's queues and six events, so a step is first tried once as a
// local activity. If that try fails or runs out of time, it is a regular activity. That has heartbeats and durable
// retries, and the web UI shows its attempts and its last error.
func runStep[In, Out any](ctx workflow.Context, try time.Duration, activity func(context.Context, In) (Out, error), input In) (Out, error) {
	var result Out
	if try != noLocalTry {
		err := workflow.ExecuteLocalActivity(withOneLocalTry(ctx, try), activity, input).Get(ctx, &result)
		if err == nil || isNonRetryable(err) {
			return result, err
		}
	}
	err := workflow.ExecuteActivity(ctx, activity, input).Get(ctx, &result)
	return result, err
}

func withOneLocalTry(ctx workflow.Context, timeout time.Duration) workflow.Context {
	return workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		StartToCloseTimeout: timeout,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1},
	})
}

func isNonRetryable(err error) bool {
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && failure.NonRetryable()
}
