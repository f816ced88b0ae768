package rule

import (
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule/formula"
	"github.com/tidings/tidings/internal/target"
)

// Draft proposes a rule that maps the columns whose names match, ignoring case and underscores, and lists the other
// columns. It does not guess between two candidates. The rule has no Columns in two cases: all names match
// exactly, or none matches. The caller tells them apart by unmappedSource.
func Draft(schema wire.Schema, table target.Table) (def config.Rule, unmappedSource, unmappedTarget []string) {
	def.Entity = schema.Entity
	if table.Name != schema.Entity {
		def.Table = table.Name
	}
	if len(table.Columns) == 0 {
		return def, nil, nil
	}
	candidates := map[string][]string{}
	for _, c := range schema.Columns {
		candidates[formula.Fold(c.Name)] = append(candidates[formula.Fold(c.Name)], c.Name)
	}
	used, exact := map[string]bool{}, 0
	for _, c := range table.Columns {
		from := candidates[formula.Fold(c.Name)]
		if slices.Contains(from, c.Name) {
			from = []string{c.Name}
			exact++
		}
		if len(from) != 1 {
			unmappedTarget = append(unmappedTarget, c.Name)
			continue
		}
		def.Columns = append(def.Columns, config.Column{Name: c.Name, Value: from[0]})
		used[from[0]] = true
	}
	generated := 0 // source columns that the target computes under the same name
	for _, c := range schema.Columns {
		if slices.Contains(table.Generated, c.Name) {
			generated++
		} else if !used[c.Name] {
			unmappedSource = append(unmappedSource, c.Name)
		}
	}
	filled := func(key []string) bool {
		return len(key) > 0 && !slices.ContainsFunc(key, func(name string) bool { return slices.Contains(unmappedTarget, name) })
	}
	if i := slices.IndexFunc(table.Unique, filled); i >= 0 && !filled(table.Key) {
		def.Key = table.Unique[i]
	}
	if exact+generated == len(schema.Columns) && exact == len(def.Columns) {
		def.Columns = nil
	}
	return def, unmappedSource, unmappedTarget
}
