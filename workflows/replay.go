package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/activities"
)

// Replay publishes a batch from the log again.
func Replay(ctx workflow.Context, ref activities.BatchRef) (activities.PublishResult, error) {
	var sent activities.PublishResult
	err := workflow.ExecuteActivity(withRetries(ctx, 10*time.Minute, 20), hubActivities.Republish, ref).Get(ctx, &sent)
	return sent, err
}
