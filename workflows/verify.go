package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/internal/apply"
)

// Verify compares a target with what its rules should have written, and mends it if asked to.
func Verify(ctx workflow.Context, how apply.Verifying) (apply.Tally, error) {
	var tally apply.Tally
	err := workflow.ExecuteActivity(retried(ctx, 12*time.Hour, 5), ofSubscriber.Compare, how).Get(ctx, &tally)
	return tally, err
}
