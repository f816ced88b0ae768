// Package workflows holds Temporal's workflows. Their names and inputs are public: operators start
// them with tctl or the temporal CLI.
package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/activities"
)

// These nil pointers only name the activities. The workers register the real ones.
var (
	hubActivities        *activities.Hub
	subscriberActivities *activities.Subscriber
)

// The search attributes of workflows. A workflow covers the batches from TidingsFirstBatch to TidingsBatch.
var (
	HubAttribute        = temporal.NewSearchAttributeKeyKeyword("TidingsHub")
	SubscriberAttribute = temporal.NewSearchAttributeKeyKeyword("TidingsSubscriber")
	FirstBatchAttribute = temporal.NewSearchAttributeKeyInt64("TidingsFirstBatch")
	LastBatchAttribute  = temporal.NewSearchAttributeKeyInt64("TidingsBatch")
)

// forever, as a maximum number of attempts, means no limit.
const forever = 0

// withRetries has regular activities retried every few seconds. A dead worker is noticed by its missing heartbeat.
func withRetries(ctx workflow.Context, attemptTimeout time.Duration, attempts int32) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: attemptTimeout,
		HeartbeatTimeout:    6 * activities.HeartbeatInterval,
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval: 250 * time.Millisecond,
			MaximumInterval: 3 * time.Second,
			MaximumAttempts: attempts,
		},
	})
}
