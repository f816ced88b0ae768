package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/hub"
)

// Replay publishes a batch from the log again.
func Replay(ctx workflow.Context, ref activities.BatchRef) (hub.Published, error) {
	var sent hub.Published
	err := workflow.ExecuteActivity(retried(ctx, 10*time.Minute, 20), ofHub.Republish, ref).Get(ctx, &sent)
	return sent, err
}
