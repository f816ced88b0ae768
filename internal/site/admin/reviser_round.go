package admin

import (
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// round is the revision that a Reviser is drafting.
type round struct {
	site *site.Site         // as of the applied revision
	due  []store.Unfollowed // the evolving entities whose tables have changed

	entities  []source.Entity   // of the next revision; never changed in place
	touched   []string          // the entities that were put or removed, whose capture must be brought in line
	obstacles map[string]string // by entity, why it cannot follow

	renamed map[string]config.Entity // the definitions of the entities that were described, with their columns' new names
}

func newRound(s *site.Site) *round {
	return &round{site: s, entities: s.Revision.Entities, obstacles: map[string]string{}, renamed: map[string]config.Entity{}}
}

func findEntity(entities []source.Entity, name string) (source.Entity, bool) {
	i := slices.IndexFunc(entities, func(e source.Entity) bool { return e.Name == name })
	if i < 0 {
		return source.Entity{}, false
	}
	return entities[i], true
}

// entity returns an entity of the next revision.
func (r *round) entity(name string) (source.Entity, bool) { return findEntity(r.entities, name) }

// put adds or replaces an entity.
func (r *round) put(e source.Entity) {
	r.touch(e.Name)
	r.entities = slices.Clone(r.entities)
	i := slices.IndexFunc(r.entities, func(other source.Entity) bool { return other.Name == e.Name })
	if i < 0 {
		r.entities = append(r.entities, e)
		return
	}
	r.entities[i] = e
}

// remove takes an entity out.
func (r *round) remove(name string) {
	r.touch(name)
	r.entities = slices.DeleteFunc(slices.Clone(r.entities), func(e source.Entity) bool { return e.Name == name })
}

func (r *round) touch(name string) {
	if !slices.Contains(r.touched, name) {
		r.touched = append(r.touched, name)
	}
}

// obstruct leaves an entity as the applied revision has it, or lacks it. The reason names the remedy, and stalls that entity alone.
func (r *round) obstruct(name, reason string) {
	if applied, existed := findEntity(r.site.Revision.Entities, name); existed {
		r.put(applied)
	} else {
		r.remove(name)
	}
	r.touched = slices.DeleteFunc(slices.Clone(r.touched), func(other string) bool { return other == name })
	r.obstacles[name] = reason
	delete(r.renamed, name)
}

// plan returns the round as a plan that has only to be saved.
func (r *round) plan() *Plan {
	applied := r.site.Revision
	next := store.Revision{Number: applied.Number + 1, Definitions: r.definitions(), Entities: slices.Clone(r.entities)}
	setSharedSince(next, applied)
	keepRecordShapes(next.Entities, applied.Entities)
	p := &Plan{SaveInput: store.SaveInput{Revision: next, Author: SelfAuthor}}
	p.Changes = changes(applied, next)
	p.Summary = p.Changes
	p.planResyncs(applied, nil)
	return p
}

// definition returns an entity's applied definition, which unlike the entity may name columns that were dropped.
func (r *round) definition(e source.Entity) config.Entity {
	defs := r.site.Revision.Hub.Entities
	if i := slices.IndexFunc(defs, func(def config.Entity) bool { return def.Name == e.Name }); i >= 0 {
		return defs[i]
	}
	return e.Entity
}

// definitions returns the applied definitions with the names that columns have now.
func (r *round) definitions() config.Definitions {
	defs := r.site.Revision.Definitions
	defs.Hub = new(*defs.Hub)
	defs.Hub.Entities = slices.Clone(defs.Hub.Entities)
	for i, def := range defs.Hub.Entities {
		if renamed, described := r.renamed[def.Name]; described {
			defs.Hub.Entities[i] = renamed
		}
	}
	return defs
}
