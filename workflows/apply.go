package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/internal/subscriber"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// Apply takes a target one step further. The target counts its steps, so the workflow may be reset
// or run again.
func Apply(ctx workflow.Context, job subscriber.Job) (writer.Result, error) {
	var result writer.Result
	err := workflow.ExecuteActivity(retried(ctx, 30*time.Minute, 0), ofSubscriber.Write, job).Get(ctx, &result)
	return result, err
}
