// Package activities holds Temporal's activities. Each calls one method of a hub or a subscriber.
// Inputs and results are references and counts, never rows or secrets.
package activities

import (
	"context"
	"errors"
	"time"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/subscriber"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// Publisher is what the activities need of a hub.
type Publisher interface {
	Scan(ctx context.Context, batch int64) (hub.Scanned, error)
	Transform(ctx context.Context, batch int64) (hub.Transformed, error)
	Publish(ctx context.Context, batch int64) (hub.Published, error)
	MarkNotified(ctx context.Context, batch int64) (hub.Notified, error)
	Replay(ctx context.Context, batch int64) (hub.Published, error)
	MoveChanges(ctx context.Context, before time.Time) (int, error)
	Prune(ctx context.Context, now time.Time) (hub.Pruned, error)
	Resync(ctx context.Context, entities []string) error
	ScheduleAudit(ctx context.Context, entities []string) error
	Release(ctx context.Context, at time.Time) error
}

// ErrNotHere says that the process does not run a subscriber.
var ErrNotHere = errors.New("no process that was asked runs the subscriber; resume it, or start one with: tidings run")

// Applier is what the activities need of a site's subscribers.
type Applier interface {
	Do(ctx context.Context, job subscriber.Job) (subscriber.Outcome, error)
	Verify(ctx context.Context, name, run string, options writer.VerifyOptions) (writer.Tally, error)
}

// Hub holds the activities of a hub's task queue.
type Hub struct {
	Name  string
	Hub   Publisher
	Board *health.Board
}

// Subscriber holds the activities of a site's subscribers.
type Subscriber struct {
	Subscriber Applier
	Board      *health.Board
}
