package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/internal/subscriber/writer"
)

// Verify compares a target with what its rules should have written, and mends it if asked to.
func Verify(ctx workflow.Context, how writer.VerifyOptions) (writer.Tally, error) {
	var tally writer.Tally
	err := workflow.ExecuteActivity(retried(ctx, 12*time.Hour, 5), ofSubscriber.Compare, how).Get(ctx, &tally)
	return tally, err
}
