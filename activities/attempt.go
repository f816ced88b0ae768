package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/monitoring/telemetry"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// HeartbeatInterval is how often a running activity shows that its worker is alive.
const HeartbeatInterval = time.Second

// The types of the errors that activities return to Temporal.
const (
	Stalled     = "Stalled"     // a retry may succeed
	Refused     = "Refused"     // no retry can
	Unsupported = "Unsupported" // the request makes no sense for its target
	NotHere     = "NotHere"     // another process may run the subscriber
)

var nonRetryable = map[error]string{
	store.ErrNotNextBatch: Refused,
	hub.ErrNotInLog:       Refused,
	hub.ErrNoEntity:       Refused,
	writer.ErrBehind:      Refused,
	errors.ErrUnsupported: Unsupported,
	ErrNotHere:            NotHere,
}

// Timing is how long a step's work took. Temporal's own timeline adds the time in its queues, and shows
// none for a local activity.
type Timing struct {
	Milliseconds float64 `json:"duration_ms"`
}

// attempt is one run of an activity. It sends heartbeats until it ends.
type attempt struct {
	telemetry.Step
	board          *health.Board
	stopHeartbeats context.CancelFunc
}

func startAttempt(ctx context.Context, board *health.Board, role string) *attempt {
	info := activity.GetInfo(ctx)
	running, stop := context.WithCancel(ctx)
	go func() {
		for sleep.For(running, HeartbeatInterval) == nil {
			activity.RecordHeartbeat(ctx) // does nothing in a local activity
		}
	}()
	step := telemetry.Step{
		Name:     info.ActivityType.Name,
		Site:     board.Site,
		Role:     role,
		Workflow: info.WorkflowExecution.ID,
		Attempt:  info.Attempt,
		Started:  time.Now(),
	}
	return &attempt{Step: step, board: board, stopHeartbeats: stop}
}

func (a *attempt) timing() Timing {
	return Timing{Milliseconds: float64(time.Since(a.Started).Microseconds()) / 1000}
}

// end reports the outcome to the metrics and to the status, and returns the error in Temporal's form.
// That form is only text, because the causes that an error wraps may quote a row.
func (a *attempt) end(ctx context.Context, counts telemetry.Counts, err error) error {
	a.stopHeartbeats()
	a.Failed = err != nil
	setAside := interrupted(ctx) || errors.Is(err, ErrNotHere)
	if !a.Failed || !setAside {
		telemetry.Record(a.Step, counts)
	}
	for cause, errorType := range nonRetryable {
		if errors.Is(err, cause) {
			a.board.Note(ctx, a.Role, a.Name, nil) // nothing is left to be retried, so it is no stall
			return temporal.NewNonRetryableApplicationError(err.Error(), errorType, nil)
		}
	}
	a.board.Note(ctx, a.Role, a.Name, err)
	if err != nil {
		return temporal.NewApplicationError(err.Error(), Stalled)
	}
	return nil
}

// interrupted reports whether the worker is stopping, or a local activity is making way for a regular one.
func interrupted(ctx context.Context) bool {
	return errors.Is(ctx.Err(), context.Canceled) || ctx.Err() != nil && activity.GetInfo(ctx).IsLocalActivity
}
