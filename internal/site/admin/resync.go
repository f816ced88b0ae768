package admin

import (
	"context"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/status"
)

// Resync has the hub read entities again, all if none is named, and returns once what differs is published.
func Resync(ctx context.Context, s *site.Site, entities []string) error {
	if err := s.Hub.Resync(ctx, entities); err != nil {
		return err
	}
	return status.WaitForBroker(ctx, s, entities)
}
