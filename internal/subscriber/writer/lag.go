package writer

import (
	"context"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
)

// Lag asks the feed how far a state's slowest entity is behind the hub. It does not touch the target.
func (e *Engine) Lag(ctx context.Context, s State) (client.Lag, error) {
	if e.Idle() {
		return client.Lag{}, nil
	}
	s = s.Slowest()
	if s.Outdated || s.Loading {
		return client.Lag{Loading: true}, nil
	}
	return client.Peek(ctx, e.Feed, e.Reads(), s.Cursor)
}

// Reached reports whether the subscriber has applied or parked all that the hub has for it up to a batch.
func (e *Engine) Reached(ctx context.Context, s State, batch int64) (bool, error) {
	lag, err := e.Lag(ctx, s)
	if err != nil {
		return false, err
	}
	return lag.Reached(batch), nil
}

// Reads returns the subscriber's scope and entities, in the order of its rules.
func (e *Engine) Reads() wire.View {
	view, seen := wire.View{Scope: e.Def.Scope}, map[string]bool{}
	for _, r := range e.Def.Rules {
		if !seen[r.Entity] {
			seen[r.Entity] = true
			view.Entities = append(view.Entities, r.Entity)
		}
	}
	return view
}
