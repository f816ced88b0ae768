package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// rulesInto returns the ordinary rules of a subscriber that writes into a hub's source. Unless its feed tells better,
// a wildcard rule is taken to write each of the hub's named tables.
func rulesInto(ctx context.Context, s *site.Site, def config.Subscriber, hub *config.Hub) []config.Rule {
	if !def.HasWildcard() {
		return def.Rules
	}
	if def.Feed != "" {
		ctx, stop := context.WithTimeout(ctx, site.RequestTimeout)
		defer stop()
		if upstream, err := s.RemoteFeed(def).Hub(ctx); err == nil {
			return def.Expand(upstream).Rules
		}
	}
	var tables []string
	for _, e := range hub.Entities {
		tables = append(tables, bareName(e.Table))
	}
	return def.ExpandTo(tables).Rules
}

// expand returns the engine for the plan's hub. An entity that a wildcard rule stands for and the target cannot take
// is left out with a warning: it stalls alone, as it would had it appeared after the apply.
func (t *TargetPlan) expand(ctx context.Context, e *writer.Engine) (_ *writer.Engine, warnings []string) {
	e = e.For(t.hub)
	if !e.Declared.HasWildcard() {
		return e, nil
	}
	_, err := e.ReviewTypes(ctx, t.hub) // the caller meets any other error again
	faults, _ := errors.AsType[writer.RuleErrors](err)
	if len(faults) == len(e.Def.Rules) { // nothing would flow
		return e, nil
	}
	for _, fault := range faults {
		entity := e.Def.Rules[fault.Index].Entity
		if e.Declared.HasOwnRule(entity) {
			continue
		}
		warnings = append(warnings, fmt.Sprintf("entity %s stalls, while the others flow: %v", entity, fault.Err))
		t.hub.Schemas = slices.DeleteFunc(slices.Clone(t.hub.Schemas), func(s wire.Schema) bool { return s.Entity == entity })
	}
	return e.For(t.hub), warnings
}
