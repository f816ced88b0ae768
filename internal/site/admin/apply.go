// Package admin does what an operator asks of a site: check, plan and apply a config, pause, resync and uninstall.
package admin

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// Apply carries out a plan. The revision is saved once all that it needs is in place, so a failed Apply can be repeated.
// If installing in the source or a target fails, p is replaced by a plan that only revokes or narrows grants.
// The same happens if a risk is not accepted, and the error then wraps a *RiskError.
func Apply(ctx context.Context, s *site.Site, p *Plan, author string) error {
	if err := s.Store.Migrate(ctx); err != nil {
		return err
	}
	if err := s.Store.Join(ctx); err != nil {
		return err
	}
	accepted, refused := p.blockingRisks()
	return s.Store.Revisions().Exclusively(ctx, s.Revision.Number, func() error {
		if len(refused) > 0 {
			return refuse(ctx, s, p, author, refused)
		}
		// The entry comes first, so that nothing is forced without one.
		entry := store.AuditEntry{Actor: author, Address: p.Address, Action: "apply anyway", Revision: p.Number}
		if err := auditRisks(ctx, s, entry, accepted); err != nil {
			return err
		}
		return applyLocked(ctx, s, p, author)
	})
}

func applyLocked(ctx context.Context, s *site.Site, p *Plan, author string) error {
	if err := install(ctx, s, p); err != nil {
		abandonLog(ctx, s, p)
		restrictions := planRestrictions(s, p.Definitions, p.publish, err)
		if restrictions == nil {
			return err
		}
		p.limitTo(restrictions)
	}
	if len(p.Changes) == 0 {
		if len(p.Resync) == 0 {
			return nil
		}
		return s.Store.Entities().Resync(ctx, p.Resync)
	}
	p.Author = author
	p.Summary = p.Changes
	if err := s.Store.Revisions().Save(ctx, p.SaveInput); err != nil {
		abandonLog(ctx, s, p)
		return err
	}
	if p.Partial {
		return &PartialError{Revision: p.Number, Changes: p.Changes, Cause: p.Obstacle}
	}
	return errors.Join(startEvents(ctx, s, p), endOldCapture(ctx, s, p), prune(ctx, s, p))
}

// limitTo replaces a plan with one for its grants alone, which may have new tokens.
func (p *Plan) limitTo(restrictions *Plan) {
	restrictions.BrokerHashes = p.BrokerHashes
	*p = *restrictions
}

// install makes what a plan needs in the targets and the source.
func install(ctx context.Context, s *site.Site, p *Plan) error {
	if p.Obstacle != nil {
		return nil //nolint:nilerr // such a plan changes only grants
	}
	var group errgroup.Group
	group.SetLimit(site.MaxParallel)
	for _, t := range p.Targets {
		if t.needsInstall() {
			group.Go(func() error {
				return s.With(t.Subscriber, func(e *writer.Engine) error { return e.Install(ctx, t.hub) })
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if p.Hub == nil {
		return nil
	}
	if err := beginCapture(ctx, s, p); err != nil {
		return err
	}
	if s.Revision.Number > 0 {
		return nil
	}
	origin, err := source.Recover(ctx, s.Source, p.Entities, nil)
	p.Origin = origin
	return err
}

// startEvents records where each new subscriber of events begins, so that it gets every event emitted from
// now on, however late its process starts.
func startEvents(ctx context.Context, s *site.Site, p *Plan) (err error) {
	for _, t := range p.Targets {
		if t.Unchecked == nil && slices.ContainsFunc(t.hub.Schemas, func(s wire.Schema) bool { return s.Events }) {
			err = errors.Join(err, s.With(t.Subscriber, func(e *writer.Engine) error { return e.Start(ctx) }))
		}
	}
	return err
}
