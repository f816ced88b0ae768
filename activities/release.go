package activities

import (
	"context"
	"time"

	"github.com/tidings/tidings/internal/monitoring/health"
)

// Releaser is what Release needs of a hub.
type Releaser interface {
	Release(ctx context.Context, at time.Time) error
}

// Timers holds the activity of a hub's held events.
type Timers struct {
	Hub   Releaser
	Board *health.Board
}

// Moment is when events fall due.
type Moment struct {
	At time.Time `json:"at"`
}

// Release lets the next batch take the held events that are due, at the given moment and not before.
func (a *Timers) Release(ctx context.Context, due Moment) error {
	_, err := attempt(ctx, a.Board, health.Hub, func(ctx context.Context, at time.Time) (struct{}, error) {
		return struct{}{}, a.Hub.Release(ctx, at)
	}, due.At)
	return err
}
