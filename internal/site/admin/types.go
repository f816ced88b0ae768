package admin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// reportMismatches records the type mismatches of the rules that were checked. An incompatible one is a problem unless its rule
// is applied already, since a column of text may hold only numbers, and the subscriber then works.
func (t *TargetPlan) reportMismatches(file *config.File, applied store.Revision, checked []config.Rule) {
	name := t.Subscriber.Name
	running := index(applied.Subscribers, func(s config.Subscriber) string { return s.Name })[name].Rules
	for i, mismatches := range t.types.Mismatches {
		sameCopies := func(r config.Rule) bool {
			sameEnds := r.Entity == checked[i].Entity && r.Table == checked[i].Table
			return sameEnds && slices.EqualFunc(r.Columns, checked[i].Columns, sameColumn)
		}
		at := slices.IndexFunc(t.Subscriber.Rules, sameCopies)
		fromWildcard := at < 0 // such an entity must not hold up the others
		if fromWildcard {
			at = slices.IndexFunc(t.Subscriber.Rules, config.Rule.IsWildcard)
		}
		for _, m := range mismatches {
			path := strings.TrimSuffix(fmt.Sprintf("subscribers.%s.rules[%d].%s", name, at, m.Setting), ".")
			if m.Incompatible && !fromWildcard && !slices.ContainsFunc(running, sameCopies) {
				t.problems = append(t.problems, file.Locate(path, m.Text))
			} else {
				t.Warnings = append(t.Warnings, file.Locate(path, m.Text))
			}
		}
	}
}

func sameColumn(a, b config.Column) bool { return a.Name == b.Name && a.Value == b.Value }

// paddedScopeProblems finds the grants and subscribers whose scope spells out the padding of a char(n) column. No
// record has such a scope, so their rows would be removed.
func paddedScopeProblems(file *config.File, entities []source.Entity) (problems []string) {
	check := func(path string, scope wire.Scope) {
		if slices.ContainsFunc(entities, func(e source.Entity) bool { return e.SpellsPadding(scope) }) {
			problems = append(problems, file.Locate(path+".scope", "a scope from a char(n) column has no padding; take the spaces out"))
		}
	}
	if file.Hub == nil {
		return nil
	}
	for _, g := range file.Hub.Grants {
		check("hub.grants."+g.Name, g.Scope)
	}
	for _, s := range file.Subscribers {
		if s.Feed == "" {
			check("subscribers."+s.Name, s.Scope)
		}
	}
	return problems
}
