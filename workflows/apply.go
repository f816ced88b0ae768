package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/subscriber"
)

// Apply takes a target one step further. The target counts its steps, so the workflow may be reset
// or run again.
func Apply(ctx workflow.Context, job subscriber.Job) (activities.WriteResult, error) {
	ctx = withRetries(ctx, 30*time.Minute, forever)
	return runStep(ctx, job.Long, subscriberActivities.Write, job)
}
