package relay

import (
	"cmp"
	"context"

	"github.com/tidings/tidings/client/wire"
)

// Upstream returns the state of the followed hub, for the part of a scope that the relay follows.
func (r *Relay) Upstream(ctx context.Context, scope wire.Scope) (wire.State, error) {
	whole := wire.View{Scope: r.follow.Scope}
	if scope == "" {
		return r.upstream.State(ctx, whole)
	}
	hub, err := r.followed(ctx)
	if err != nil {
		return wire.State{}, err
	}
	followed := cmp.Or(r.follow.Scope, hub.Scope)
	if followed.Contains(scope) {
		return r.upstream.State(ctx, wire.View{Scope: scope})
	}
	state, err := r.upstream.State(ctx, whole)
	if !scope.Contains(followed) {
		for i := range state.Entities {
			state.Entities[i].Unpublishable = 0 // they are another scope's records
		}
	}
	return state, err
}
