package admin

import (
	"context"
	"errors"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
)

// Uninstall removes the capture objects from the source, and the site from the store. Targets keep
// their rows and ledgers.
func Uninstall(ctx context.Context, s *site.Site) error {
	if err := s.Store.CheckFormat(ctx); errors.Is(err, store.ErrTooOld) {
		return err
	}
	if s.Revision.Number > 0 {
		return remove(ctx, s, false, s.Store.Remove)
	}
	if s.Source == nil {
		return nil
	}
	return s.Source.Uninstall(ctx)
}

// Remove is Uninstall for one site of an installation that goes on: its accounts and its audit trail stay.
// With leaveSource it does not ask the source, which then keeps its capture objects.
func Remove(ctx context.Context, s *site.Site, leaveSource bool) error {
	return remove(ctx, s, leaveSource, s.Store.RemoveKeepingInstallation)
}

// remove holds the lock under which a running hub installs triggers or replaces a slot, until the site has left the store.
func remove(ctx context.Context, s *site.Site, leaveSource bool, fromStore func(context.Context) error) error {
	return s.Store.Revisions().ExclusivelyAtAny(ctx, func() error {
		if s.Source != nil && !leaveSource {
			if err := s.Source.Uninstall(ctx); err != nil {
				return err
			}
		}
		return fromStore(ctx)
	})
}
