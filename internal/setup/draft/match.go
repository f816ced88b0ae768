package draft

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/discover"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/subscriber/rule/formula"
	"github.com/tidings/tidings/internal/target"
)

// mapping is the drafted rule of one entity.
type mapping struct {
	config.Rule
	unread, unfilled []string // the entity's columns and the table's that are not mapped
	problem          string   // why apply would refuse it as it is
}

// isPlain reports whether the rule for all entities does the same.
func (m mapping) isPlain() bool {
	return m.problem == "" && m.Table == "" && len(m.Key)+len(m.Columns) == 0
}

// match drafts a rule for each entity that can be published.
func match(ctx context.Context, engines site.Engines, url config.URL, t target.Target, entities []entity) ([]mapping, error) {
	listed, err := listTables(ctx, engines, url)
	if err != nil {
		return nil, err
	}
	entities = slices.DeleteFunc(slices.Clone(entities), func(e entity) bool { return e.problem != "" })
	var mappings []mapping
	for i, name := range targetTables(entities, listed) {
		e := entities[i]
		table, err := t.Describe(ctx, name)
		if errors.Is(err, target.ErrNoTable) {
			mappings = append(mappings, mapping{Rule: config.Rule{Entity: e.name, Create: true}})
			continue
		}
		if err != nil {
			return nil, err
		}
		mappings = append(mappings, mapTo(e, name, table))
	}
	return mappings, nil
}

func mapTo(e entity, name string, table target.Table) (m mapping) {
	m.Rule, m.unread, m.unfilled = rule.Draft(e.schema, table)
	m.Table = name
	if name == e.name {
		m.Table = "" // the default
	}
	required := slices.DeleteFunc(slices.Clone(m.unfilled), func(column string) bool { return !slices.Contains(table.Required, column) })
	if len(m.unread) == len(e.schema.Columns) {
		m.problem = `no column has a partner of its name; add "columns"`
	} else if _, err := rule.Compile(m.Rule, e.schema, table); err != nil {
		m.problem = err.Error()
	} else if len(required) > 0 {
		m.problem = "the table requires " + strings.Join(required, ", ") + `; give each a value under "columns"`
	}
	return m
}

// listTables returns a target's tables, where its engine can list them.
func listTables(ctx context.Context, engines site.Engines, url config.URL) ([]source.Table, error) {
	if url.Scheme() != "postgres" && url.Scheme() != "mysql" {
		return nil, nil
	}
	catalog, err := engines.Source(source.Options{URL: url, Hub: hubName(url)})
	if err != nil {
		return nil, err
	}
	defer catalog.Close()
	return catalog.Tables(ctx)
}

// targetTables returns the name of each entity's table in the target: the best match among those listed,
// or else its own. No table serves two entities, and a name that fits two tables equally matches neither.
func targetTables(entities []entity, listed []source.Table) []string {
	names := make([]string, len(entities))
	taken := map[string]bool{}
	// Match exact names first, then folded names, and last the folded names without their schemas.
	for _, normalize := range []func(parts []string) string{
		func(parts []string) string { return strings.Join(parts, "\x00") },
		func(parts []string) string { return formula.Fold(strings.Join(parts, "_")) },
		func(parts []string) string { return formula.Fold(parts[len(parts)-1]) },
	} {
		free := map[string][]string{}
		for _, t := range listed {
			if key := normalize(discover.Parts(t.Name)); !taken[t.Name] {
				free[key] = append(free[key], t.Name)
			}
		}
		for i, e := range entities {
			found := free[normalize(discover.Parts(e.table))]
			if names[i] == "" && len(found) == 1 && !taken[found[0]] {
				names[i] = found[0]
				taken[found[0]] = true
			}
		}
	}
	for i, e := range entities {
		if names[i] == "" || slices.Equal(discover.Parts(names[i]), []string{e.name}) {
			names[i] = e.name
		}
	}
	return names
}
