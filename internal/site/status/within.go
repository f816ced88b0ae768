package status

import (
	"context"
	"slices"
	"sync"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
)

// ReadTraceWithin is Trace as seen from a scope. It asks only those of the site's own subscribers that can
// have the record, so it stays quick among thousands.
func ReadTraceWithin(ctx context.Context, s *site.Site, entity string, key wire.Key, within wire.Scope) (t Trace, err error) {
	var places []store.Publication
	var events bool // which leave no record to tell their scope
	if s.Hub != nil {
		if places, events, err = traceHubWithin(ctx, s, entity, key, within, &t); err != nil {
			return Trace{}, err
		}
	}
	asked := slices.DeleteFunc(slices.Clone(s.Revision.Subscribers), func(def config.Subscriber) bool {
		reads := slices.ContainsFunc(def.Rules, func(r config.Rule) bool { return r.Entity == entity })
		covers := slices.ContainsFunc(places, func(p store.Publication) bool { return def.Scope.Contains(p.Scope) })
		return !reads || !within.Contains(def.Scope) || def.Feed == "" && !covers && !events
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

func traceHubWithin(ctx context.Context, s *site.Site, entity string, key wire.Key, within wire.Scope, t *Trace) (places []store.Publication, events bool, err error) {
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
	if places, err = s.Store.Records().Publications(ctx, e.ID, key); err != nil || within == "" {
		return places, e.Schema.Events, err
	}
	// The source's changes have no scope, and would tell of records outside this one.
	t.Changes, t.Unread = nil, ""
	places = slices.DeleteFunc(places, func(p store.Publication) bool { return !within.Contains(p.Scope) })
	t.Publications = slices.DeleteFunc(t.Publications, func(p Publication) bool {
		return !slices.ContainsFunc(places, func(place store.Publication) bool {
			return catalog.Topics().Messages(entity, place.Scope) == p.Topic && slices.Contains(place.Versions, p.Batch)
		})
	})
	return places, e.Schema.Events, nil
}
