package feed

import (
	"context"
	"slices"
	"sync"

	"github.com/tidings/tidings/client/wire"
)

// narrowedStates are the states of the hub above a relay for single scopes. Each is asked for once in a survey.
type narrowedStates struct {
	mu      sync.Mutex
	byScope map[wire.Scope]func() (wire.State, error)
}

// upstreamFor returns the state of the hub above a relay for a scope, or nil. Only that hub knows in which scopes its
// unpublishable records lie, so it is asked again if it has any. If that fails, all of them count.
func (s *surveyor) upstreamFor(ctx context.Context, sv *survey, scope wire.Scope) *wire.State {
	hasUnpublishable := func(e wire.EntityState) bool { return e.Unpublishable > 0 }
	if sv.upstream == nil || scope == "" || !slices.ContainsFunc(sv.upstream.Entities, hasUnpublishable) {
		return sv.upstream
	}
	relay, _ := s.hub.Copy()
	state, err := sv.narrowed.get(scope, func() (wire.State, error) {
		ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), sourceTimeout) // others wait for the answer too
		defer stop()
		return relay.Upstream(ctx, scope)
	})
	if err != nil {
		return sv.upstream
	}
	return &state
}

func (n *narrowedStates) get(scope wire.Scope, ask func() (wire.State, error)) (wire.State, error) {
	n.mu.Lock()
	if n.byScope == nil {
		n.byScope = map[wire.Scope]func() (wire.State, error){}
	}
	if n.byScope[scope] == nil {
		n.byScope[scope] = sync.OnceValues(ask)
	}
	answer := n.byScope[scope]
	n.mu.Unlock()
	return answer()
}
