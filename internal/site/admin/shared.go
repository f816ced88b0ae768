package admin

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// setSharedSince gives each shared entity of the next revision the number of the one that began to share it.
func setSharedSince(next, applied store.Revision) {
	before := index(applied.Entities, func(e source.Entity) string { return e.Name })
	for i, e := range next.Entities {
		if e.Shared {
			next.Entities[i].SharedSince = cmp.Or(before[e.Name].SharedSince, next.Number)
		}
	}
}

// restrictSharing returns the applied entities, shared only where the wanted hub shares them too.
// A relay's file has no say in that.
func restrictSharing(applied []source.Entity, wanted config.Hub) []source.Entity {
	entities := slices.Clone(applied)
	for i, e := range entities {
		if wanted.Follow == nil && !isShared(wanted, e.Name) {
			entities[i].Shared, entities[i].SharedSince = false, 0
		}
	}
	return entities
}

func isShared(hub config.Hub, entity string) bool {
	return slices.ContainsFunc(hub.Entities, func(e config.Entity) bool { return e.Name == entity && e.Shared })
}

// unreachableRules returns a problem for each rule that can never get a record, because all of its entity's records
// lie above the subscriber's scope and are not shared. An event may have any scope.
func unreachableRules(file *config.File, def config.Subscriber, hub wire.Hub) (problems []string) {
	scope := cmp.Or(def.Scope, hub.Scope)
	schemas := index(hub.Schemas, func(s wire.Schema) string { return s.Entity })
	for i, rule := range def.Rules {
		schema, known := schemas[rule.Entity]
		if !known || schema.Events || len(schema.Scope) >= scope.Depth() || slices.Contains(hub.Shared, rule.Entity) {
			continue
		}
		cause := "has no scope"
		if len(schema.Scope) > 0 {
			cause = fmt.Sprintf("has only the scope %v", schema.Scope)
		}
		text := fmt.Sprintf(`entity %s %s, so none of its records is within %q; `+
			`set "shared: true" on the entity at its hub, or remove this rule`, rule.Entity, cause, scope)
		problems = append(problems, file.Locate(fmt.Sprintf("subscribers.%s.rules[%d]", def.Name, i), text))
	}
	return problems
}
