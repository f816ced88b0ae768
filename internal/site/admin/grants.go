package admin

import (
	"fmt"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// grantProblems finds the grants that cover more than they agree to, and the columns that they list under "hide" and
// cannot hide. A misspelt name would leave its column visible.
func grantProblems(file *config.File, entities []source.Entity) (problems []string) {
	if file.Hub == nil {
		return nil
	}
	for _, g := range file.Hub.Grants {
		if evolving := coveredEvolving(g, file.Hub, entities); evolving != "" && !g.Evolve {
			problems = append(problems, file.Locate("hub.grants."+g.Name, fmt.Sprintf(
				`covers %s, so it would get columns that nobody has reviewed; add "evolve: true" to the grant, `+
					`or list under its "entities" only those that do not evolve`, evolving)))
		}
		for _, e := range entities {
			current := config.Grant{Hide: map[string][]string{e.Name: hiddenToday(g.Hide[e.Name], e)}}
			if err := current.CheckHidden(e.Schema); err != nil {
				problems = append(problems, file.Locate("hub.grants."+g.Name+".hide."+e.Name, err.Error()))
			}
		}
	}
	return problems
}

// coveredEvolving names something that a grant covers and that evolves, or returns "".
func coveredEvolving(g config.Grant, hub *config.Hub, entities []source.Entity) string {
	if hub.Tables != nil && len(g.Entities) == 0 {
		return "every table that hub.tables finds, now or later"
	}
	for _, e := range entities {
		if e.Evolve && covers(g, e.Name) {
			return "entity " + e.Name + ", which evolves"
		}
	}
	return ""
}

// hiddenToday returns the names that hidden columns have now. The feed hides a column under any name that it has been
// published by. A name is left out if its column has left an entity that evolves.
func hiddenToday(names []string, e source.Entity) (today []string) {
	for _, name := range names {
		had := func(c source.LayoutColumn) bool { return c.Name == name || slices.Contains(c.Shown, name) }
		at := slices.IndexFunc(e.Layout.Columns, had)
		switch {
		case e.Schema.Index(name) >= 0:
			today = append(today, name)
		case at >= 0 && e.Schema.Index(e.Layout.Columns[at].Name) >= 0:
			today = append(today, e.Layout.Columns[at].Name)
		case !e.Evolve || at < 0 && !slices.ContainsFunc(e.Layout.Dropped, had):
			today = append(today, name)
		}
	}
	return today
}
