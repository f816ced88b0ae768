package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

const (
	// verifyHeartbeatTimeout is long, since a Compare that Temporal gives up starts again from its first row.
	verifyHeartbeatTimeout = 30 * time.Second

	// A site's processes take turns at its queue, so asking again finds the one that runs a subscriber.
	// Each pause is one step longer than the last.
	maxAsks      = 200
	askPauseStep = 100 * time.Millisecond
)

// Verify compares a target with what its rules should have written, and repairs it if asked to.
func Verify(ctx workflow.Context, input activities.VerifyInput) (writer.Tally, error) {
	ctx = workflow.WithHeartbeatTimeout(withRetries(ctx, 12*time.Hour, 5), verifyHeartbeatTimeout)
	for asks := 1; ; asks++ {
		var tally writer.Tally
		err := workflow.ExecuteActivity(ctx, subscriberActivities.Compare, input).Get(ctx, &tally)
		if !isNotHere(err) || asks == maxAsks {
			return tally, err
		}
		if err := workflow.Sleep(ctx, time.Duration(asks)*askPauseStep); err != nil {
			return tally, err
		}
	}
}

func isNotHere(err error) bool {
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && failure.Type() == activities.NotHere
}
