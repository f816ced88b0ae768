package admin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/discover"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// PartialError says that the definitions could not be applied, except for what they revoke or narrow in grants.
type PartialError struct {
	Revision int
	Changes  []string
	Cause    error
}

func (e *PartialError) Error() string {
	return fmt.Sprintf("revision %d is saved with only what revokes or narrows grants (%s). The rest is not applied:\n%v",
		e.Revision, strings.Join(e.Changes, ", "), e.Cause)
}

func (e *PartialError) Unwrap() error { return e.Cause }

// planRestrictions is the fallback when definitions cannot be applied, for whatever cause: taking access
// away must not wait for a table or a server to be repaired. It plans a revision that keeps the applied
// entities, less any sharing that ends, and subscribers, and so needs only the store.
// It returns nil if no grant loses anything.
func planRestrictions(s *site.Site, wanted config.Definitions, publish []string, cause error) *Plan {
	applied := s.Revision
	if applied.Hub == nil || wanted.Hub == nil || applied.Locked { // a locked revision lacks its secrets, so it must not be saved again
		return nil
	}
	grants := restrictGrants(applied, *wanted.Hub)
	entities := restrictSharing(applied.Entities, *wanted.Hub)
	if config.Same(grants, applied.Hub.Grants) && config.Same(entities, applied.Entities) {
		return nil
	}
	onlyGrantsDiffer := len(publish) == 0 && config.Same(withGrants(wanted, applied.Hub.Grants), applied.Definitions)
	_, refused := errors.AsType[*RiskError](cause)
	complete := !refused && onlyGrantsDiffer && len(grantProblems(&config.File{Definitions: wanted}, applied.Entities)) == 0
	if complete {
		grants = wanted.Hub.Grants
	}
	entities = markHidden(entities, grants)
	next := store.Revision{Number: applied.Number + 1, Definitions: withGrants(applied.Definitions, grants), Entities: entities}
	next.Via = store.ViaAmended
	next.Hub.Entities = slices.Clone(next.Hub.Entities)
	for i, def := range next.Hub.Entities {
		next.Hub.Entities[i].Shared = def.Shared && isShared(*wanted.Hub, def.Name)
	}
	return &Plan{SaveInput: store.SaveInput{Revision: next}, Changes: changes(applied, next), Obstacle: cause, Partial: !complete}
}

func withGrants(defs config.Definitions, grants []config.Grant) config.Definitions {
	defs.Hub = new(*defs.Hub)
	defs.Hub.Grants = grants
	return defs
}

// restrictGrants returns the applied grants, each cut down to what the wanted hub allows as well.
func restrictGrants(applied store.Revision, wanted config.Hub) (grants []config.Grant) {
	wantedGrants := index(wanted.Grants, func(g config.Grant) string { return g.Name })
	remaining := index(wanted.Entities, func(e config.Entity) string { return e.Name })
	for _, g := range applied.Hub.Grants {
		want, stays := wantedGrants[g.Name]
		if !stays || !g.Scope.Contains(want.Scope) && !want.Scope.Contains(g.Scope) {
			continue
		}
		var kept []source.Entity
		lost := false
		for _, e := range applied.Entities {
			_, defined := remaining[e.Name]
			remains := defined || discover.Selects(wanted, e.Table)
			switch {
			case !covers(g, e.Name):
			case covers(want, e.Name) && (remains || wanted.Follow != nil):
				kept = append(kept, e)
			default:
				lost = true
			}
		}
		if lost && len(kept) == 0 {
			continue
		}
		if lost {
			g.Entities = nil
			for _, e := range kept {
				g.Entities = append(g.Entities, e.Name)
			}
		}
		if g.Scope.Contains(want.Scope) {
			g.Scope = want.Scope
		}
		g.Token = want.Token
		g.Hide = hiddenByEither(g, want, kept)
		grants = append(grants, g)
	}
	return grants
}

func covers(g config.Grant, entity string) bool {
	return len(g.Entities) == 0 || slices.Contains(g.Entities, entity)
}

// hiddenByEither adds to an applied grant's hidden columns those of the wanted one that the entities can hide.
func hiddenByEither(applied, wanted config.Grant, entities []source.Entity) map[string][]string {
	hide := map[string][]string{}
	for entity, columns := range applied.Hide {
		hide[entity] = slices.Clone(columns)
	}
	for _, e := range entities {
		for _, column := range wanted.Hide[e.Name] {
			alone := config.Grant{Hide: map[string][]string{e.Name: {column}}}
			if alone.CheckHidden(e.Schema) == nil && !slices.Contains(hide[e.Name], column) {
				hide[e.Name] = append(hide[e.Name], column)
			}
		}
	}
	return hide
}
