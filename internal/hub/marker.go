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
	counts := map[wire.Scope]map[string]int{}
	for _, m := range t.Messages {
		for _, scope := range m.Scope.Prefixes() {
			if counts[scope] == nil {
				counts[scope] = map[string]int{}
			}
			counts[scope][m.Entity]++
		}
	}
	scopes := slices.Sorted(maps.Keys(counts))
	previous, err := t.tx.SetScopeHeads(ctx, t.ID, scopes)
	if err != nil {
		return err
	}
	var markers []wire.Marker
	for _, scope := range scopes {
		if t.catalog.followed(scope) {
			markers = append(markers, wire.Marker{
				V: wire.Version, Hub: t.catalog.Name, Epoch: t.Epoch, Batch: t.tx.Head.Batch + 1, BatchID: t.ID,
				Previous: previous[scope], Scope: scope, Messages: counts[scope], Complete: complete,
			})
		}
	}
	t.Markers, err = json.Marshal(markers)
	return err
}
