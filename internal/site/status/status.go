// Package status reports on a site: the state of its hub, subscribers and consumers, the path of one record,
// and whether subscribers have caught up.
package status

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
)

// Effort says how much a reading asks for itself, instead of relying on what running processes found a moment ago.
type Effort int

// The efforts.
const (
	Light    Effort = iota // for readings that repeat
	Normal                 // also checks the source's tables, if that is known to be quick
	Thorough               // checks the tables of the source and of every target
)

// reading is what one reading of the status shares between the hub and the subscribers.
type reading struct {
	site    *site.Site
	effort  Effort
	reports []health.Report
	paused  []string
	figures map[string]store.Figures
	proofs  map[string]store.Proof
}

// Read is ReadWith for Light effort.
func Read(ctx context.Context, s *site.Site) (Status, error) { return ReadWith(ctx, s, Light) }

// ReadWith returns a site's status as of its latest revision. It fails only when the store does:
// any other server's failure is part of the status.
func ReadWith(ctx context.Context, s *site.Site, effort Effort) (Status, error) {
	r, err := newReading(ctx, s, effort)
	if err != nil {
		return Status{}, err
	}
	status := r.processStatus()
	if s.Hub != nil {
		status.Hub, err = r.hub(ctx)
		if err != nil {
			return Status{}, err
		}
		status.Consumers, err = ReadConsumers(ctx, r.site)
		if err != nil {
			return Status{}, err
		}
	}
	status.Subscribers = make([]SubscriberStatus, len(r.site.Revision.Subscribers))
	var group errgroup.Group
	group.SetLimit(site.MaxParallel)
	for i, def := range r.site.Revision.Subscribers {
		group.Go(func() error {
			status.Subscribers[i] = r.subscriber(ctx, def, status.Hub)
			return nil
		})
	}
	return status, group.Wait()
}

func newReading(ctx context.Context, s *site.Site, effort Effort) (*reading, error) {
	s, err := s.Current(ctx) // a subscriber that has been promoted or removed meanwhile has no ledger to ask
	if err != nil {
		return nil, err
	}
	desired, err := s.Store.DesiredState(ctx)
	if err != nil {
		return nil, err
	}
	r := &reading{site: s, effort: effort, paused: desired.Paused}
	r.reports, err = health.Reports(ctx, s.Store)
	if err != nil {
		return nil, err
	}
	r.figures, err = s.Store.Processes().Figures(ctx)
	if err != nil {
		return nil, err
	}
	r.proofs, err = s.Store.Verifications().Proofs(ctx)
	return r, err
}

// inspectionTimeout bounds a check of the tables of a source or a target.
const inspectionTimeout = time.Minute
