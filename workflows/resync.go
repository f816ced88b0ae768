package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/activities"
)

// Resync has ordinary batches read entities again and publish what differs.
func Resync(ctx workflow.Context, list activities.EntityList) error {
	return workflow.ExecuteActivity(withRetries(ctx, 10*time.Minute, 20), hubActivities.RequestResync, list).Get(ctx, nil)
}
