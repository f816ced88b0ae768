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
	result, err := runStep(ctx, job.Long, subscriberActivities.Write, job)
	if err != nil {
		return result, err
	}
	return result, correctLastBatch(ctx, result.LastBatch)
}

// correctLastBatch lets a search find the Apply under the batches that a retry took besides those of its job.
// A workflow that was started without the attribute stays so, as the namespace may not have it.
func correctLastBatch(ctx workflow.Context, reached int64) error {
	planned, searchable := workflow.GetTypedSearchAttributes(ctx).GetInt64(LastBatchAttribute)
	if !searchable || reached == 0 || reached == planned {
		return nil
	}
	return workflow.UpsertTypedSearchAttributes(ctx, LastBatchAttribute.ValueSet(reached))
}
