package activities

import (
	"context"
	"time"

	"github.com/tidings/tidings/internal/monitoring/health"
)

// MoveChanges moves the notified changes made before a time to the archive table, in bounded steps.
func (a *Hub) MoveChanges(ctx context.Context, before time.Time) (int, error) {
	return attempt(ctx, a.Board, health.Hub, a.Hub.MoveChanges, before)
}
