package hub

import (
	"context"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
)

// addMarkers makes a marker for each scope that the batch touches and that someone may follow. The store
// learns of every scope touched, so that a marker can name its scope's previous batch even under a later grant.
func (t *transformer) addMarkers(ctx context.Context, complete bool) error {
	if len(t.Messages) == 0 {
		return nil
	}
	counts := messageCounts{}
	shared := messageCounts{} // by the messages' own scopes
	for _, m := range t.Messages {
		for _, scope := range m.Scope.Prefixes() {
			counts.add(scope, m.Entity, 1)
		}
		if slices.Contains(t.catalog.Shared, m.Entity) {
			shared.add(m.Scope, m.Entity, 1)
		}
	}
	touched := slices.Sorted(maps.Keys(counts))
	if err := t.countShared(ctx, counts, shared); err != nil {
		return err
	}
	scopes := slices.Sorted(maps.Keys(counts))
	scopes = slices.DeleteFunc(scopes, func(scope wire.Scope) bool { return !t.catalog.followed(scope) })
	previous, err := t.tx.ScopeHeads(ctx, scopes)
	if err != nil {
		return err
	}
	if err := t.tx.SetScopeHeads(ctx, t.ID, touched, slices.Sorted(maps.Keys(shared))); err != nil {
		return err
	}
	var markers []wire.Marker
	for _, scope := range scopes {
		markers = append(markers, wire.Marker{
			V: wire.Version, Hub: t.catalog.Name, Epoch: t.Epoch, Batch: t.tx.Head.Batch + 1, BatchID: t.ID,
			Previous: previous[scope], Scope: scope, Messages: counts[scope], Complete: complete,
		})
	}
	t.Markers, err = json.Marshal(markers)
	return err
}

// countShared adds shared messages to the counts of the scopes below theirs. Those are without number, so it takes the ones
// that are counted already, and those of grants, subscribers and running consumers. Any other learns of the batch from the feed.
func (t *transformer) countShared(ctx context.Context, counts, shared messageCounts) error {
	if len(shared) == 0 {
		return nil
	}
	scopes, err := t.tx.ConsumerScopes(ctx)
	if err != nil {
		return err
	}
	scopes = slices.AppendSeq(scopes, maps.Keys(counts))
	scopes = slices.AppendSeq(scopes, maps.Keys(t.catalog.granted))
	scopes = slices.AppendSeq(scopes, maps.Keys(t.catalog.local))
	slices.Sort(scopes)
	for _, scope := range slices.Compact(scopes) {
		for _, ancestor := range scope.Ancestors() {
			for entity, n := range shared[ancestor] {
				counts.add(scope, entity, n)
			}
		}
	}
	return nil
}

// messageCounts counts messages by scope and entity.
type messageCounts map[wire.Scope]map[string]int

func (c messageCounts) add(scope wire.Scope, entity string, n int) {
	if c[scope] == nil {
		c[scope] = map[string]int{}
	}
	c[scope][entity] += n
}
