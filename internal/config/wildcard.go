package config

import (
	"cmp"
	"slices"

	"github.com/tidings/tidings/client/wire"
)

// AllEntities, as a rule's entity, stands for each entity that has no rule of its own.
const AllEntities = "*"

// IsWildcard reports whether the rule is the one for all entities.
func (r Rule) IsWildcard() bool { return r.Entity == AllEntities }

// HasWildcard reports whether the subscriber has a rule for all entities.
func (s Subscriber) HasWildcard() bool { return slices.ContainsFunc(s.Rules, Rule.IsWildcard) }

// HasOwnRule reports whether one of the subscriber's rules names an entity.
func (s Subscriber) HasOwnRule(entity string) bool {
	return slices.ContainsFunc(s.Rules, func(r Rule) bool { return r.Entity == entity })
}

// Expand returns the subscriber with ordinary rules only. Its wildcard rule becomes a plain copy of each of the hub's
// entities that has no rule, is not one of events, and can have records for the subscriber's scope.
func (s Subscriber) Expand(hub wire.Hub) Subscriber {
	depth := cmp.Or(s.Scope, hub.Scope).Depth()
	var entities []string
	for _, schema := range hub.Schemas {
		reaches := len(schema.Scope) >= depth || slices.Contains(hub.Shared, schema.Entity)
		if reaches && !schema.Events {
			entities = append(entities, schema.Entity)
		}
	}
	return s.ExpandTo(entities)
}

// ExpandTo is Expand for a list of entities. The subscriber's own rules come first, and then the others by name.
func (s Subscriber) ExpandTo(entities []string) Subscriber {
	at := slices.IndexFunc(s.Rules, Rule.IsWildcard)
	if at < 0 {
		return s
	}
	expanded := s
	expanded.Rules = slices.DeleteFunc(slices.Clone(s.Rules), Rule.IsWildcard)
	for _, entity := range slices.Sorted(slices.Values(entities)) {
		if !s.HasOwnRule(entity) {
			r := s.Rules[at]
			r.Entity = entity
			expanded.Rules = append(expanded.Rules, r)
		}
	}
	return expanded
}

// DeclaredIndex takes the index of a rule of the expanded subscriber, and returns that of the rule which it came from.
func (s Subscriber) DeclaredIndex(expanded int) int {
	at := slices.IndexFunc(s.Rules, Rule.IsWildcard)
	switch {
	case at < 0 || expanded < at:
		return expanded
	case expanded < len(s.Rules)-1:
		return expanded + 1
	}
	return at
}

// wildcard checks a rule for all entities. earlier has the subscriber's rules before it.
func (v *validator) wildcard(path string, r Rule, earlier []Rule, intoSource bool) {
	v.require(!slices.ContainsFunc(earlier, Rule.IsWildcard), path+".entity", `an earlier rule has entity "*" too; keep one of them`)
	v.require(!intoSource, path+".entity",
		"would write each table of the source to itself; name another target, or list the entities with other tables")
	const remedy = `; remove this key, and give the entities that need it rules of their own`
	v.require(r.Table == "", path+".table", `cannot go with entity "*", which writes each entity to the table of its name`+remedy)
	const reason = `cannot go with entity "*", since entities differ in their columns`
	v.require(r.Where == "", path+".where", reason+remedy)
	v.require(r.Each == "", path+".each", reason+remedy)
	v.require(len(r.Key) == 0, path+".key", reason+remedy)
	v.require(len(r.Columns) == 0, path+".columns", reason+remedy)
}
