package admin

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// switchesCapture reports whether a hub goes from triggers to the source's log, or back.
func switchesCapture(before, after store.Revision) bool {
	return before.Hub != nil && after.Hub != nil && before.ReadsLog() != after.ReadsLog()
}

// beginCapture installs a plan's capture. The applied revision's kind stays in place until endOldCapture, so a running hub
// finds no fault, and an apply that stops before it saves the revision leaves that hub whole.
func beginCapture(ctx context.Context, s *site.Site, p *Plan) error {
	startsLog := p.ReadsLog() && !s.Revision.ReadsLog()
	if startsLog {
		if err := refuseObstacles(ctx, s, p); err != nil {
			return err
		}
	}
	install := s.Source.Install
	if switcher, ok := s.Source.(source.Switcher); ok && switchesCapture(s.Revision, p.Revision) {
		install = switcher.InstallBeside
	}
	if err := install(ctx, p.Entities); err != nil {
		return err
	}
	reader, ok := s.Source.(source.LogReader)
	if !ok || !startsLog {
		return nil
	}
	origin, err := reader.LogOrigin(ctx)
	if err != nil {
		return err
	}
	p.LogOrigin = &origin
	return nil
}

// abandonLog keeps a failed apply from leaving a slot that nobody reads. If the revision was saved after all, the hub makes another.
func abandonLog(ctx context.Context, s *site.Site, p *Plan) {
	keeper, ok := s.Source.(source.LogKeeper)
	if !ok || p.LogOrigin == nil {
		return
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), site.RequestTimeout)
	defer stop()
	if err := keeper.AbandonLog(ctx); err != nil {
		slog.WarnContext(ctx, "the source retains its log until the next apply or uninstall", "error", err)
	}
}

// refuseObstacles fails if the source's log could not be read, before anything in the source is changed.
func refuseObstacles(ctx context.Context, s *site.Site, p *Plan) error {
	obstacles, err := source.Obstacles(ctx, s.Source, p.Entities)
	if err != nil || len(obstacles) == 0 {
		return err
	}
	for i, text := range obstacles {
		obstacles[i] = s.File.Locate("hub.capture", text)
	}
	return &config.Error{Problems: obstacles}
}

// endOldCapture removes the kind of capture that a saved revision has replaced. That revision resyncs every entity,
// which brings whatever the hub had yet to read from the source's log.
func endOldCapture(ctx context.Context, s *site.Site, p *Plan) error {
	if !switchesCapture(s.Revision, p.Revision) {
		return nil
	}
	if err := s.Source.Install(ctx, p.Entities); err != nil {
		return fmt.Errorf("revision %d is saved, but the old capture is still in the source; run tidings apply again: %w", p.Number, err)
	}
	return nil
}
