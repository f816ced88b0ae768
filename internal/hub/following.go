package hub

import (
	"context"
	"slices"

	"github.com/tidings/tidings/internal/source"
)

// WithoutFollowed leaves out the findings about entities that evolve and have yet to follow a migration, since the
// running hub resolves those itself. It writes nothing.
func (h *Hub) WithoutFollowed(ctx context.Context, entities []source.Entity, findings []source.Finding) ([]source.Finding, error) {
	suspects := slices.DeleteFunc(slices.Clone(entities), func(e source.Entity) bool {
		return !e.Evolve || !slices.ContainsFunc(findings, func(f source.Finding) bool { return f.Entity == e.Name })
	})
	stamper, ok := h.source.(source.Stamper)
	if !ok || len(suspects) == 0 {
		return findings, nil
	}
	stamps, err := stamper.Stamps(ctx, entities)
	if err != nil {
		return nil, err
	}
	stored, err := h.site.Entities().StampDigests(ctx)
	if err != nil {
		return nil, err
	}
	unfollowed, err := h.site.Entities().Unfollowed(ctx)
	if err != nil {
		return nil, err
	}
	following := map[string]bool{}
	for _, u := range unfollowed {
		following[u.Name] = u.Obstacle == ""
	}
	for _, e := range suspects {
		changed := stored[e.Name] != "" && stamps[e.Name].Digest() != stored[e.Name]
		following[e.Name] = following[e.Name] || changed
	}
	return slices.DeleteFunc(slices.Clone(findings), func(f source.Finding) bool { return following[f.Entity] }), nil
}
