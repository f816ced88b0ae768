package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/activities"
)

// timerLead is how early the timer is set. Temporal's may fire a second late, so the activity waits out the rest.
const timerLead = 2 * time.Second

// Timer releases a hub's scheduled events when the first of them is due. The hub then starts a Timer for the
// next, so any number of events need only one.
func Timer(ctx workflow.Context, due activities.DueTime) error {
	if sleep := due.At.Sub(workflow.Now(ctx)) - timerLead; sleep > 0 {
		if err := workflow.Sleep(ctx, sleep); err != nil {
			return err
		}
	}
	return workflow.ExecuteActivity(withRetries(ctx, 10*time.Minute, forever), hubActivities.Release, due).Get(ctx, nil)
}
