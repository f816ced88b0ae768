package admin

import (
	"context"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
)

// PauseTarget names a subscriber or an entity.
type PauseTarget struct{ Subscriber, Entity string }

// Pause pauses or resumes, within a second in every process. Nothing is lost meanwhile.
func Pause(ctx context.Context, s *site.Site, what PauseTarget, paused bool) error {
	if what.Entity == "" {
		if _, err := s.Subscribers(what.Subscriber); err != nil {
			return err
		}
		return s.Store.PauseSubscriber(ctx, what.Subscriber, paused)
	}
	if err := s.NeedHub(); err != nil {
		return err
	}
	_, catalog, err := s.Hub.Current(ctx)
	if err != nil {
		return err
	}
	e, err := catalog.Entity(what.Entity)
	if err != nil {
		return &config.Error{Problems: []string{err.Error()}}
	}
	return s.Store.Entities().SetPaused(ctx, e.ID, paused)
}
