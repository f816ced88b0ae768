package activities

import (
	"context"

	"github.com/tidings/tidings/internal/monitoring/health"
)

// EntityList names entities; none stands for all.
type EntityList struct {
	Entities []string `json:"entities"`
}

// RequestResync makes the next batches read entities again.
func (a *Hub) RequestResync(ctx context.Context, list EntityList) error {
	_, err := attempt(ctx, a.Board, health.Hub, func(ctx context.Context, entities []string) (struct{}, error) {
		return struct{}{}, a.Hub.Resync(ctx, entities)
	}, list.Entities)
	return err
}
