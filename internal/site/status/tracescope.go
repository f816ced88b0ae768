package status

import (
	"context"
	"slices"
	"sync"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// ReadTraceWithin is ReadTrace as seen from a scope. It asks only those of the site's own subscribers that can
// have the record, so it stays quick among thousands.
func ReadTraceWithin(ctx context.Context, s *site.Site, entity string, key wire.Key, within wire.Scope) (t Trace, err error) {
	var stored []store.Publication
	var events bool // events leave no stored record, so any subscriber may have them
	if s.Hub != nil {
		stored, events, err = traceHubWithin(ctx, s, entity, key, within, &t)
		if err != nil {
			return Trace{}, err
		}
	}
	shared := slices.ContainsFunc(s.Revision.Entities, func(e source.Entity) bool { return e.Name == entity && e.Shared })
	asked := slices.DeleteFunc(slices.Clone(s.Revision.Subscribers), func(def config.Subscriber) bool {
		covers := slices.ContainsFunc(stored, func(p store.Publication) bool {
			return def.Scope.Contains(p.Scope) || shared && p.Scope.Contains(def.Scope)
		})
		return !readsEntity(def, entity) || !within.Contains(def.Scope) || def.Feed == "" && !covers && !events
	})
	t.Arrivals = make([]Arrival, len(asked))
	var group sync.WaitGroup
	for first := range site.MaxParallel {
		group.Go(func() {
			for i := first; i < len(asked); i += site.MaxParallel {
				t.Arrivals[i] = readArrival(ctx, s, s.Store, asked[i], entity, key)
			}
		})
	}
	group.Wait()
	return t, nil
}

// traceHubWithin is traceHub limited to a scope. It also returns the record's stored publications there,
// and whether the entity is one of events.
func traceHubWithin(
	ctx context.Context, s *site.Site, entity string, key wire.Key, within wire.Scope, t *Trace,
) (stored []store.Publication, events bool, err error) {
	if err := traceHub(ctx, s, entity, key, t); err != nil {
		return nil, false, err
	}
	_, catalog, err := s.Hub.Current(ctx)
	if err != nil {
		return nil, false, err
	}
	e, err := catalog.Entity(entity)
	if err != nil {
		return nil, false, err
	}
	stored, err = s.Store.Records().Publications(ctx, e.ID, key)
	if err != nil || within == "" {
		return stored, e.Schema.Events, err
	}
	// The source's changes have no scope, and would tell of records outside this one.
	t.Changes, t.Unread = nil, ""
	stored = slices.DeleteFunc(stored, func(p store.Publication) bool { return !within.Contains(p.Scope) })
	t.Publications = slices.DeleteFunc(t.Publications, func(p Publication) bool {
		return !slices.ContainsFunc(stored, func(place store.Publication) bool {
			return catalog.Topics().Messages(entity, place.Scope) == p.Topic && slices.Contains(place.Versions, p.Batch)
		})
	})
	return stored, e.Schema.Events, nil
}
