package admin

import (
	"fmt"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// columnSettings are the settings of an entity that name its own columns.
var columnSettings = []string{"key", "scope", "columns", "exclude", "critical", "content", "rversion"}

// namesIn returns the columns that a setting names.
func namesIn(def config.Entity, setting string) []string {
	if setting == "rversion" && def.RVersion != "" {
		return []string{def.RVersion}
	}
	return map[string][]string{
		"key": def.Key, "scope": def.Scope, "columns": def.Columns, "exclude": def.Exclude,
		"critical": def.Critical, "content": def.Content,
	}[setting]
}

// renamed returns an applied definition with the names that its columns have now.
func (m migration) renamed(def config.Entity) config.Entity {
	rename := func(m migration, names []string, guess bool) (renamed []string) {
		for _, name := range names {
			name = m.newName(name, guess)
			if !slices.Contains(renamed, name) {
				renamed = append(renamed, name)
			}
		}
		return renamed
	}
	listed := len(def.Columns) > 0 // then a guess would publish a column that nobody has listed
	def.Columns = rename(m, def.Columns, false)
	def.Content = rename(m, def.Content, !listed)
	def.Key = rename(m, def.Key, true)
	def.Scope = rename(m, def.Scope, true)
	def.Exclude = rename(m, def.Exclude, true)
	def.Critical = rename(m, def.Critical, true)
	def.RVersion = m.newName(def.RVersion, true)
	def.Watch = slices.Clone(def.Watch)
	for i, w := range def.Watch {
		before, now := m.before.Watched[w.Table], m.now.Watched[w.Table]
		def.Watch[i].Key = rename(migration{before: before, now: now, matches: before.Match(now)}, w.Key, true)
	}
	return def
}

// isGone reports whether a name was once a column's, and is no column's now.
func (m migration) isGone(name string) bool {
	had := func(c source.LayoutColumn) bool { return slices.Contains(c.Names(), name) }
	return m.now.Index(name) < 0 && slices.ContainsFunc(slices.Concat(m.now.Columns, m.now.Dropped), had)
}

// withoutDropped leaves out of an evolving entity's settings the columns that are gone. The saved definition keeps their
// names, so that a setting applies again to a column that is added under one.
func (m migration) withoutDropped(def config.Entity) (config.Entity, error) {
	if !def.Evolve {
		return def, nil
	}
	for _, setting := range []string{"key", "scope"} {
		names := namesIn(def, setting)
		if i := slices.IndexFunc(names, m.isGone); i >= 0 {
			return def, source.Broken("%q names column %q, which was dropped; add it again, or change %[1]q and run tidings apply",
				setting, names[i])
		}
	}
	present := func(names []string) []string { return slices.DeleteFunc(slices.Clone(names), m.isGone) }
	listed := len(def.Columns) > 0
	def.Columns = present(def.Columns)
	if listed && len(def.Columns) == 0 { // an empty list would stand for all columns
		for _, name := range m.applied.Schema.Key {
			def.Columns = append(def.Columns, m.newName(name, true))
		}
	}
	def.Exclude = present(def.Exclude)
	def.Critical = present(def.Critical)
	def.Content = present(def.Content)
	if m.isGone(def.RVersion) {
		def.RVersion = ""
	}
	return def, nil
}

// oldNameError says that a setting calls a column by a name that it had before a rename.
type oldNameError struct {
	setting string
	broken  error
}

func (e *oldNameError) Error() string { return e.broken.Error() }
func (e *oldNameError) Unwrap() error { return e.broken }

// checkOldNames refuses a definition that was written before a rename. After a swap of two names it would
// otherwise be valid, and publish the column that it was written to exclude.
func (m migration) checkOldNames(def config.Entity, publish []string) error {
	applied := m.renamed(m.applied.Entity)
	for _, setting := range columnSettings {
		names := namesIn(def, setting)
		for _, c := range m.now.Columns {
			at := slices.IndexFunc(c.Former, func(name string) bool { return slices.Contains(names, name) })
			meant := slices.Contains(namesIn(applied, setting), c.Name) && !slices.Contains(names, c.Name)
			if at < 0 || !meant || slices.Contains(publish, def.Name+"."+c.Name) {
				continue
			}
			text := fmt.Sprintf("%q names column %q, which was renamed to %q; write %[3]q there", setting, c.Former[at], c.Name)
			if m.now.Index(c.Former[at]) >= 0 {
				text += fmt.Sprintf(", or if you mean today's %q, add --publish %s.%s", c.Former[at], def.Name, c.Name)
			}
			return &oldNameError{setting: setting, broken: &source.BrokenError{Reason: text}}
		}
	}
	return nil
}
