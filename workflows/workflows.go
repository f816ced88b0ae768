// Package workflows holds Temporal's workflows. Their names and inputs are public: operators start
// them with tctl or the temporal CLI.
package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/activities"
)

// These only name the activities; the workers hold the real ones.
var (
	ofHub        *activities.Hub
	ofTimers     *activities.Timers
	ofSubscriber *activities.Subscriber
)

// retried gives activities the time that one attempt may take. They are retried every few seconds,
// for ever if attempts is 0, and a dead worker is noticed by its missing heartbeat.
func retried(ctx workflow.Context, each time.Duration, attempts int32) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: each,
		HeartbeatTimeout:    6 * activities.HeartbeatInterval,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 250 * time.Millisecond, MaximumInterval: 3 * time.Second, MaximumAttempts: attempts},
	})
}
