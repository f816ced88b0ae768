package source

import (
	"slices"

	"github.com/tidings/tidings/internal/config"
)

// Relayed returns the entities that a relay should publish, given those that it does and those that the hub above offers.
// It takes them as they are, except that nothing unreviewed reaches a grant without "evolve": while such a grant
// covers an entity that evolves, its new columns are held, and so is the entity if it is new.
func Relayed(applied, offered []Entity, grants []config.Grant) (next []Entity) {
	for _, e := range offered {
		needsReview := e.Evolve && slices.ContainsFunc(grants, func(g config.Grant) bool {
			return !g.Evolve && (len(g.Entities) == 0 || slices.Contains(g.Entities, e.Name))
		})
		if !needsReview {
			next = append(next, e)
			continue
		}
		if i := slices.IndexFunc(applied, func(old Entity) bool { return old.Name == e.Name }); i >= 0 {
			next = append(next, reviewedPart(applied[i], e))
		}
	}
	return next
}

// reviewedPart returns an offered entity with only the columns that the applied one has too.
func reviewedPart(applied, offered Entity) Entity {
	e, other := offered, applied
	newKey := slices.ContainsFunc(offered.Schema.Key, func(name string) bool {
		return applied.Schema.Find(offered.Schema.Columns[offered.Schema.Index(name)].Identity()) < 0
	})
	if newKey { // a key cannot be held, so the entity keeps its own and stalls
		e, other = applied, offered
	}
	var held []string
	for _, c := range e.Schema.Missing(other.Schema) {
		held = append(held, c.Name)
	}
	e.Schema.Withheld = offered.Schema.Withheld
	e = e.Holding(held)
	e.Content = slices.DeleteFunc(slices.Clone(e.Content), func(name string) bool { return slices.Contains(held, name) })
	e.Evolve, e.Shared = false, offered.Shared
	return e
}

// RelaysAs reports whether two entities of a relay publish the same.
func (e Entity) RelaysAs(other Entity) bool {
	return e.Name == other.Name && e.Schema.ID == other.Schema.ID && e.Code == other.Code &&
		e.Shared == other.Shared && e.Evolve == other.Evolve
}
