package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/internal/hub"
)

// clockSkew is how far the source's clock may be ahead of Temporal's.
const clockSkew = 5 * time.Minute

// ArchiveResult counts what an archive run moved and deleted.
type ArchiveResult struct {
	Moved  int        `json:"moved"`
	Pruned hub.Pruned `json:"pruned"`
}

// Archive moves the notified changes out of the work table, and prunes what is past its retention.
// It works to a cut-off, so it ends however busy the source is.
func Archive(ctx workflow.Context) (ArchiveResult, error) {
	var r ArchiveResult
	ctx = withRetries(ctx, 6*time.Hour, 100)
	now := workflow.Now(ctx)
	if err := workflow.ExecuteActivity(ctx, hubActivities.MoveChanges, now.Add(clockSkew)).Get(ctx, &r.Moved); err != nil {
		return r, err
	}
	err := workflow.ExecuteActivity(ctx, hubActivities.Prune, now).Get(ctx, &r.Pruned)
	return r, err
}
