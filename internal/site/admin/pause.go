package admin

import (
	"context"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
)

// PauseTarget names a subscriber or an entity.
type PauseTarget struct{ Subscriber, Entity string }

// Pause pauses or resumes a subscriber or an entity. Every process follows within a second, and no change is lost.
func Pause(ctx context.Context, s *site.Site, target PauseTarget, paused bool) error {
	if target.Entity == "" {
		if _, err := s.Subscribers(target.Subscriber); err != nil {
			return err
		}
		return s.Store.PauseSubscriber(ctx, target.Subscriber, paused)
	}
	if err := s.NeedHub(); err != nil {
		return err
	}
	_, catalog, err := s.Hub.Current(ctx)
	if err != nil {
		return err
	}
	e, err := catalog.Entity(target.Entity)
	if err != nil {
		return &config.Error{Problems: []string{err.Error()}}
	}
	return s.Store.Entities().SetPaused(ctx, e.ID, paused)
}
