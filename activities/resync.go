package activities

import (
	"context"

	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/monitoring/telemetry"
)

// EntityList names entities. An empty list stands for all.
type EntityList struct {
	Entities []string `json:"entities"`
}

// RequestResync makes the next batches read entities again.
func (h *Hub) RequestResync(ctx context.Context, list EntityList) error {
	a := startAttempt(ctx, h.Board, health.Hub)
	err := h.Hub.Resync(ctx, list.Entities)
	return a.end(ctx, telemetry.Counts{}, err)
}

// RequestAudit makes the hub compare entities with its source, at a pace that spares the source.
func (h *Hub) RequestAudit(ctx context.Context, list EntityList) error {
	a := startAttempt(ctx, h.Board, health.Hub)
	err := h.Hub.ScheduleAudit(ctx, list.Entities)
	return a.end(ctx, telemetry.Counts{}, err)
}
