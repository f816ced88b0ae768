package admin

import (
	"context"

	"github.com/tidings/tidings/internal/site"
)

// Remove is Uninstall for one site of an installation that goes on: its accounts and its audit trail stay.
// With leaveSource it does not ask the source, which then keeps its capture objects.
func Remove(ctx context.Context, s *site.Site, leaveSource bool) error {
	if s.Source != nil && !leaveSource {
		if err := removeCapture(ctx, s); err != nil {
			return err
		}
	}
	return s.Store.RemoveKeepingInstallation(ctx)
}
