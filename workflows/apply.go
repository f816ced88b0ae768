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
	try := localTry(job.Large)
	if job.Long {
		try = noLocalTry
	}
	result, err := runStep(ctx, try, subscriberActivities.Write, job)
	if err != nil {
		return result, err
	}
	return result, correctLastBatch(ctx, result.LastBatch)
}

// GroupResult adds up the steps of an ApplyGroup.
type GroupResult struct {
	Written int      `json:"written"`
	Removed int      `json:"removed"`
	Parked  int      `json:"parked"`
	Failed  []string `json:"failed,omitempty"` // subscribers
}

// ApplyGroup tries the small steps of several subscribers side by side, once each. A step that fails or runs long
// is left to an Apply of its own, so that no target keeps the group open.
func ApplyGroup(ctx workflow.Context, jobs []subscriber.Job) (GroupResult, error) {
	ctx = withOneLocalTry(ctx, smallLocalTry)
	writes := make([]workflow.Future, len(jobs))
	for i, job := range jobs {
		writes[i] = workflow.ExecuteLocalActivity(ctx, subscriberActivities.Write, job)
	}
	var total GroupResult
	for i, write := range writes {
		var result activities.WriteResult
		if err := write.Get(ctx, &result); err != nil {
			total.Failed = append(total.Failed, jobs[i].Subscriber)
		}
		total.Written += result.Written
		total.Removed += result.Removed
		total.Parked += result.Parked
	}
	return total, nil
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
