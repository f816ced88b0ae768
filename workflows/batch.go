package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/hub"
)

// BatchInput names a batch.
type BatchInput struct {
	activities.BatchRef

	// Large says that much work was waiting when the batch was started.
	Large bool `json:"large,omitempty"`
}

// BatchResult tells what each step of a batch did, and how long it took.
type BatchResult struct {
	Scanned     activities.ScanResult         `json:"scanned"`
	Transformed activities.TransformResult    `json:"transformed"`
	Published   activities.PublishResult      `json:"published"`
	Notified    activities.MarkNotifiedResult `json:"notified"`
	Republished activities.RepublishResult    `json:"republished,omitzero"`
}

// Batch takes one run of changes from the source to the broker. Scan changes nothing and the other steps
// find their earlier work in the store, so the workflow may be run again. A reset publishes its messages again.
func Batch(ctx workflow.Context, batch BatchInput) (r BatchResult, err error) {
	ctx = withRetries(ctx, 10*time.Minute, forever)

	r.Scanned, err = runStep(ctx, localTry(batch.Large), hubActivities.Scan, batch.BatchRef)
	if err != nil {
		return r, err
	}
	large := batch.Large || r.Scanned.Records >= hub.LargeBatch

	transformTry := smallLocalTry
	if large {
		transformTry = noLocalTry // the longest step, and the one that commits, shows in the web UI while it runs
	}
	r.Transformed, err = runStep(ctx, transformTry, hubActivities.Transform, batch.BatchRef)
	if err != nil {
		return r, err
	}
	r.Published, err = runStep(ctx, localTry(large), hubActivities.Publish, batch.BatchRef)
	if err != nil {
		return r, err
	}
	r.Notified, err = runStep(ctx, localTry(large), hubActivities.MarkNotified, batch.BatchRef)
	if err != nil {
		return r, err
	}

	// This comes last, so that it runs whichever event the workflow was reset to. A second reset may
	// keep the first one's Republish in its history, and that one does not count.
	for wasReset(ctx) && r.Republished.RunID != workflow.GetInfo(ctx).WorkflowExecution.RunID {
		r.Republished, err = runStep(ctx, localTry(large), hubActivities.Republish, batch.BatchRef)
		if err != nil {
			return r, err
		}
	}
	return r, nil
}

func wasReset(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	return info.OriginalRunID != "" && info.OriginalRunID != info.WorkflowExecution.RunID
}
