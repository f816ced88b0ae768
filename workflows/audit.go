package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/activities"
)

// Audit makes a paced audit of entities due. The hub keeps its progress in the store, so it may outlast any workflow.
func Audit(ctx workflow.Context, list activities.EntityList) error {
	return workflow.ExecuteActivity(withRetries(ctx, 10*time.Minute, 20), hubActivities.RequestAudit, list).Get(ctx, nil)
}
