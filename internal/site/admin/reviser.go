package admin

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// SelfAuthor is the author of the revisions that a running hub saves.
const SelfAuthor = "tidings"

const (
	revisePause   = 500 * time.Millisecond
	obstaclePause = 4 * time.Second // before an entity that could not follow is tried again
)

// Reviser makes a running hub follow its source's migrations. Any number of processes may run one each.
// It asks no target: a subscriber shapes its own tables when it meets a new shape.
type Reviser struct {
	site    *site.Site
	retried time.Time // when the entities with obstacles were last tried
	tables  tableWatch

	askedUpstream time.Time // when a relay last looked at the hub above
}

// NewReviser returns the reviser of a site that has a hub. It is not safe for concurrent use.
func NewReviser(s *site.Site) *Reviser { return &Reviser{site: s} }

// Step runs one round, and pauses until the next is due.
func (rv *Reviser) Step(ctx context.Context) error {
	if err := rv.Round(ctx); err != nil {
		return err
	}
	return sleep.Tick(ctx, revisePause, nil)
}

// Round follows what has changed since the last one, in at most one revision. It writes nothing while nothing changes.
func (rv *Reviser) Round(ctx context.Context) error {
	s, err := rv.site.Current(ctx)
	if err != nil || s.Revision.Hub == nil {
		return err
	}
	if source.OpenedForOther(s.Source, s.Revision.Hub.Capture) { // the process is about to reopen it
		return nil
	}
	r := newRound(s)
	r.due, err = rv.dueEntities(ctx, s)
	if err != nil {
		return err
	}
	// Each step changes the round's entities with put, remove and obstruct.
	steps := []func(context.Context, *round) error{
		rv.followColumns,
		rv.followTables,
		rv.followUpstream,
	}
	for _, step := range steps {
		if err := step(ctx, r); err != nil {
			return err
		}
	}
	if len(r.due)+len(r.touched) == 0 {
		return nil
	}
	err = s.Store.Revisions().Exclusively(ctx, s.Revision.Number, func() error { return r.commit(ctx) })
	if errors.Is(err, store.ErrConflict) { // the next round starts from that revision
		return nil
	}
	return err
}

// dueEntities returns the entities whose stamps have changed, and from time to time those that met an obstacle.
func (rv *Reviser) dueEntities(ctx context.Context, s *site.Site) ([]store.Unfollowed, error) {
	if !slices.ContainsFunc(s.Revision.Entities, func(e source.Entity) bool { return e.Evolve }) {
		return nil, nil
	}
	due, err := s.Store.Entities().Unfollowed(ctx)
	if time.Since(rv.retried) < obstaclePause {
		return slices.DeleteFunc(due, func(u store.Unfollowed) bool { return u.Obstacle != "" }), err
	}
	rv.retried = time.Now()
	return due, err
}

// followColumns describes the entities that are due, and no others.
func (rv *Reviser) followColumns(ctx context.Context, r *round) error {
	for _, u := range r.due {
		applied, stays := r.entity(u.Name)
		if !stays {
			continue
		}
		e, def, err := describeRenamed(ctx, r.site, r.definition(applied))
		if broken, ok := errors.AsType[*source.BrokenError](err); ok {
			r.obstruct(u.Name, broken.Reason)
			continue
		}
		if err != nil {
			return err
		}
		e.SharedSince = applied.SharedSince
		r.put(e)
		r.renamed[e.Name] = def
	}
	return nil
}

// commit installs capture, saves a revision if anything differs, and records which stamps have been dealt with.
func (r *round) commit(ctx context.Context) error {
	if err := r.installCapture(ctx); err != nil {
		return err
	}
	latest := r.site.Revision.Number
	p := r.plan()
	if len(p.Changes) > 0 {
		if err := r.site.Store.Revisions().Save(ctx, p.SaveInput); err != nil {
			return err
		}
		latest = p.Number
		slog.InfoContext(ctx, "followed a migration", "hub", p.Hub.Name, "revision", p.Number, "changes", strings.Join(p.Changes, "; "))
	}
	if len(r.due) == 0 {
		return nil
	}
	// Look first, so that a fault which this round has mended is never shown.
	if err := r.site.Hub.Look(ctx); err != nil {
		return err
	}
	for i, u := range r.due {
		r.due[i].Obstacle = r.obstacles[u.Name]
	}
	return r.site.Store.Entities().SetFollowed(ctx, latest, r.due)
}
