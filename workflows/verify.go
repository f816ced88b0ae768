package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/internal/subscriber/writer"
)

// Verify compares a target with what its rules should have written, and repairs it if asked to.
func Verify(ctx workflow.Context, options writer.VerifyOptions) (writer.Tally, error) {
	var tally writer.Tally
	err := workflow.ExecuteActivity(withRetries(ctx, 12*time.Hour, 5), subscriberActivities.Compare, options).Get(ctx, &tally)
	return tally, err
}
