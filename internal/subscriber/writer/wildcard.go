package writer

import (
	"context"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

// An engine's rules never change. A subscriber with a wildcard rule gets a new engine whenever its hub's entities change.
// The engines share one target, so only one of them is closed.

// For returns the subscriber's engine for a hub's entities, which is e if its rules are those already.
func (e *Engine) For(hub wire.Hub) *Engine {
	if !e.Declared.HasWildcard() {
		return e
	}
	return e.withRules(e.Declared.Expand(hub))
}

// Current is For with the entities that the hub has now. Without a wildcard rule it does not ask the hub.
func (e *Engine) Current(ctx context.Context) (*Engine, error) {
	if !e.Declared.HasWildcard() {
		return e, nil
	}
	hub, err := e.Feed.Hub(ctx)
	if err != nil {
		return nil, err
	}
	return e.For(hub), nil
}

// AsLoaded is For with the entities that the target was last loaded with. It serves while the hub cannot be asked.
func (e *Engine) AsLoaded(ctx context.Context) (*Engine, error) {
	s, err := e.State(ctx)
	if err != nil {
		return nil, err
	}
	loaded, err := e.loadedRules(ctx, s)
	if err != nil {
		return nil, err
	}
	return e.withRules(e.Declared.ExpandTo(loaded.View)), nil
}

// withRules returns an engine with expanded rules. It reuses the latest one, which has a compiled plan.
func (e *Engine) withRules(def config.Subscriber) *Engine {
	sameEntity := func(a, b config.Rule) bool { return a.Entity == b.Entity }
	for _, known := range []*Engine{e, e.latest.Load()} {
		if known != nil && slices.EqualFunc(known.Def.Rules, def.Rules, sameEntity) {
			return known
		}
	}
	next := New(def, e.Feed, e.target)
	next.Declared = e.Declared
	next.Site = e.Site
	next.Writers = e.Writers
	next.latest = e.latest
	next.looping = e.looping
	next.identity.Store(e.identity.Load())
	e.latest.Store(next)
	return next
}

// Idle reports whether the subscriber has only a wildcard rule, for which the hub has no entity.
func (e *Engine) Idle() bool { return len(e.Def.Rules) == 0 && e.Declared.HasWildcard() }
