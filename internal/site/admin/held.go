package admin

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

func holdNewColumns(applied, e source.Entity, publish []string) (source.Entity, error) {
	if applied.Events || e.Events {
		return e, nil
	}
	var held []string
	for _, c := range e.Schema.Columns {
		isNew := applied.Schema.Index(c.Name) < 0
		if !isNew || namesColumn(applied.Entity, e.Entity, c.Name) || slices.Contains(publish, e.Name+"."+c.Name) {
			continue
		}
		if slices.Contains(e.Schema.Key, c.Name) {
			return e, source.Broken("column %q is new, and part of the key, which every entry shows; %s",
				c.Name, source.HowToPublish(e.Name, c.Name))
		}
		held = append(held, c.Name)
	}
	return e.Holding(held), nil
}

// namesColumn reports whether a definition asks for a column by name. A subscriber's rule does not count,
// because a published column reaches every grant.
func namesColumn(before, after config.Entity, column string) bool {
	listed := slices.Contains(slices.Concat(after.Columns, after.Key, after.Content), column)
	wasExcluded := slices.Contains(before.Exclude, column)
	rewritten := after.Query != before.Query && before.Query != store.EncryptedQuery
	addedToQuery := rewritten && mentions(after.Query, column) > mentions(before.Query, column)
	return listed || wasExcluded || addedToQuery && selectsByName(after.Query, column)
}

// mentions counts a name in a text, as a whole word in any case.
func mentions(text, name string) int {
	word := regexp.MustCompile(`(?i)(^|[^\pL\pN_])` + regexp.QuoteMeta(name) + `($|[^\pL\pN_])`)
	return len(word.FindAllStringIndex(text, -1))
}

// publishProblems finds the values of --publish that name no column of the entities.
func publishProblems(entities []source.Entity, publish []string) (problems []string) {
	published := map[string]bool{}
	for _, e := range entities {
		for _, c := range e.Schema.Columns {
			published[e.Name+"."+c.Name] = true
		}
	}
	for _, name := range publish {
		if !published[name] {
			problems = append(problems, fmt.Sprintf(
				`--publish %s: no entity offers this column; `+
					`write ENTITY.COLUMN as tidings plan lists it, and see that "columns" and "exclude" admit it`, name))
		}
	}
	return problems
}

// heldRemedies says how to publish each held column that a problem mentions, as when a rule reads one.
func heldRemedies(entities []source.Entity, problems []string) (remedies []string) {
	for _, e := range entities {
		for _, column := range e.Held {
			if slices.ContainsFunc(problems, func(problem string) bool { return mentions(problem, column) > 0 }) {
				remedies = append(remedies, "entity "+e.Name+": "+source.HeldColumn(e.Name, column))
			}
		}
	}
	return remedies
}
