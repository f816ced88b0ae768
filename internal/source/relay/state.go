package relay

import (
	"context"

	"github.com/tidings/tidings/client/wire"
)

// Upstream returns the state of the followed hub, for the relay's scope.
func (r *Relay) Upstream(ctx context.Context) (wire.State, error) {
	return r.upstream.State(ctx, wire.View{Scope: r.follow.Scope})
}
