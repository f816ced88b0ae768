package hub

import (
	"context"
	"slices"
	"time"

	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
)

const upstreamPoll = 250 * time.Millisecond

// awaitUpstream returns once a relay has the shapes of the hub above, and its copy has all that was committed to these
// entities before the call. The result has those that remain, and those that the relay has gained meanwhile.
func (h *Hub) awaitUpstream(ctx context.Context, relay source.Copy, entities []string) ([]string, error) {
	_, first, err := h.Current(ctx)
	if err != nil {
		return nil, err
	}
	var copied []string
	for {
		catalog, err := h.awaitShapes(ctx, relay)
		if err != nil {
			return nil, err
		}
		var wanted []string
		for _, e := range catalog.Entities {
			if slices.Contains(entities, e.Name) || first.byName[e.Name] == nil {
				wanted = append(wanted, e.Name)
			}
		}
		if slices.Equal(wanted, copied) {
			return wanted, nil
		}
		// The barrier above may itself bring a migration to light, so the shapes are compared again after it.
		if err := relay.CatchUp(ctx, wanted); err != nil {
			return nil, err
		}
		copied = wanted
	}
}

// awaitShapes returns a relay's catalog once that has the entities and shapes of the hub above.
func (h *Hub) awaitShapes(ctx context.Context, relay source.Copy) (*Catalog, error) {
	for {
		offered, err := relay.Offered(ctx)
		if err != nil {
			return nil, err
		}
		_, catalog, err := h.Current(ctx)
		if err != nil {
			return nil, err
		}
		next := source.Relayed(catalog.Entities, offered, catalog.Grants)
		differs := slices.ContainsFunc(next, func(e source.Entity) bool {
			published := catalog.byName[e.Name]
			return published == nil || !published.RelaysAs(e)
		})
		if !differs && len(next) == len(catalog.Entities) {
			return catalog, nil
		}
		if err := sleep.For(ctx, upstreamPoll); err != nil {
			return nil, err
		}
	}
}
