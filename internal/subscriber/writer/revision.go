package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidings/tidings/internal/config"
)

// SiteInfo is what a subscriber knows of the site that runs it.
type SiteInfo struct {
	ID     string // the id, which changes when the store is replaced; empty before the first apply
	Origin string // derived from the address of the source or the feed, so it stays the same when the store is replaced

	// Latest reads the store. It is nil for a subscriber that belongs to no site.
	Latest func(context.Context) (Revision, error)

	// SubscribersOf returns the subscribers of the store's site with an id, or none if there is no such site.
	// A target that this machine has no key for is empty. It is nil when Latest is.
	SubscribersOf func(ctx context.Context, site string) ([]config.Subscriber, error)
}

// Revision is a site's latest applied config. It is zero for a site that has not been applied yet.
//
// Revisions are ordered by their times, since numbers start again in a new store and repeat in a restored one.
type Revision struct {
	Site        string
	AppliedAt   time.Time
	Subscribers []config.Subscriber
}

// precedes reports whether a ledger has the rules of a later revision.
func (r Revision) precedes(s State) bool { return r.Site != "" && r.AppliedAt.Before(s.Revision) }

func (e *Engine) latestRevision(ctx context.Context) (Revision, error) {
	if e.Site.Latest == nil {
		return Revision{}, nil
	}
	latest, err := e.Site.Latest(ctx)
	if err != nil {
		return Revision{}, fmt.Errorf("the target is not under this process's rules for %s, which may be older than the target's, "+
			"so it is left alone until the store can be read: %w", e.Def.Name, err)
	}
	if latest.Site != e.site() {
		e.identity.Store(&identity{site: latest.Site})
	}
	return latest, nil
}

// SupersededError says that a target has the rules of a later revision than the store has.
type SupersededError struct {
	Subscriber     string
	Written, Known time.Time
}

func (e *SupersededError) Error() string {
	return fmt.Sprintf("the target has rules for %s that were applied at %s, and this store's latest revision is from %s; "+
		"if the store was restored or replaced, run tidings apply with the current file; "+
		"if another site runs this subscriber too, stop or rename one of them",
		e.Subscriber, e.Written.UTC().Format(time.RFC3339), e.Known.UTC().Format(time.RFC3339))
}

func (e *Engine) superseded(latest Revision, s State) error {
	return &SupersededError{Subscriber: e.Def.Name, Written: s.Revision, Known: latest.AppliedAt}
}

// checkRevision returns an error unless the engine's rules are the site's latest, and sets the state's revision time.
// Older rules must not be written to a ledger, because they may expose data that later ones hide.
func (e *Engine) checkRevision(ctx context.Context, s *State) error {
	if s.Rules == e.fingerprint && e.ownsLedger(*s) {
		return nil
	}
	latest, err := e.latestRevision(ctx)
	if err != nil || latest.Site == "" {
		return err
	}
	if latest.precedes(*s) {
		return e.superseded(latest, *s)
	}
	declared := fingerprint(e.Declared)
	sameRules := func(def config.Subscriber) bool { return def.Name == e.Def.Name && fingerprint(def) == declared }
	if !slices.ContainsFunc(latest.Subscribers, sameRules) {
		return fmt.Errorf("a later revision has changed or removed %s; the target is left alone until this process has taken it up",
			e.Def.Name)
	}
	s.Revision = latest.AppliedAt
	return nil
}

// LaterRevision returns the time of the revision in the target's ledger if that is later than the site's latest,
// which stalls the subscriber. Otherwise it returns the zero time. A new revision must be dated after it.
func (e *Engine) LaterRevision(ctx context.Context) (time.Time, error) {
	s, err := e.State(ctx)
	if later, ok := errors.AsType[*SupersededError](err); ok {
		return later.Written, nil
	}
	if err != nil || !s.Outdated {
		return time.Time{}, err
	}
	latest, err := e.latestRevision(ctx)
	if err != nil || !latest.precedes(s) {
		return time.Time{}, err
	}
	return s.Revision, nil
}
