package activities

import (
	"context"
	"time"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/monitoring/telemetry"
)

// MoveChanges moves the notified changes made before a time to the archive table, in bounded steps.
func (h *Hub) MoveChanges(ctx context.Context, before time.Time) (int, error) {
	a := startAttempt(ctx, h.Board, health.Hub)
	moved, err := h.Hub.MoveChanges(ctx, before)
	return moved, a.end(ctx, telemetry.Counts{}, err)
}

// Prune deletes what is past its retention, in bounded steps.
func (h *Hub) Prune(ctx context.Context, now time.Time) (hub.Pruned, error) {
	a := startAttempt(ctx, h.Board, health.Hub)
	pruned, err := h.Hub.Prune(ctx, now)
	return pruned, a.end(ctx, telemetry.Counts{}, err)
}
