package activities

import (
	"context"
	"time"

	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/monitoring/telemetry"
)

// DueTime is when scheduled events fall due.
type DueTime struct {
	At time.Time `json:"at"`
}

// Release waits until a time, and then lets the next batch take the events that are due.
func (h *Hub) Release(ctx context.Context, due DueTime) error {
	a := startAttempt(ctx, h.Board, health.Hub)
	err := h.Hub.Release(ctx, due.At)
	return a.end(ctx, telemetry.Counts{}, err)
}
