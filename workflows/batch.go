package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/hub"
)

// BatchResult counts what each step of a batch did.
type BatchResult struct {
	Scanned     hub.Scanned     `json:"scanned"`
	Transformed hub.Transformed `json:"transformed"`
	Published   hub.Published   `json:"published"`
	Notified    hub.Notified    `json:"notified"`
}

// Batch takes one run of changes from the source to the broker. Scan changes nothing and the other
// steps find their earlier work in the store, so the workflow may be reset or run again.
//
// The first three steps are scheduled at once, and each waits for the one before it, because a round
// through Temporal takes longer than a small batch's work.
func Batch(ctx workflow.Context, ref activities.BatchRef) (BatchResult, error) {
	ctx = retried(ctx, 10*time.Minute, 0)
	scan := workflow.ExecuteActivity(ctx, ofHub.Scan, ref)
	transform := workflow.ExecuteActivity(ctx, ofHub.Transform, ref)
	publish := workflow.ExecuteActivity(ctx, ofHub.Publish, activities.Sending{BatchRef: ref, Ahead: true})

	var r BatchResult
	if err := scan.Get(ctx, &r.Scanned); err != nil {
		return r, err
	}
	if err := transform.Get(ctx, &r.Transformed); err != nil {
		return r, err
	}
	if err := publish.Get(ctx, &r.Published); err != nil {
		return r, err
	}
	if r.Published.TooSoon {
		r.Published = hub.Published{}
		if err := workflow.ExecuteActivity(ctx, ofHub.Publish, activities.Sending{BatchRef: ref}).Get(ctx, &r.Published); err != nil {
			return r, err
		}
	}
	err := workflow.ExecuteActivity(ctx, ofHub.MarkNotified, ref).Get(ctx, &r.Notified)
	return r, err
}
