package draft

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/discover"
)

// maxNamed is how many tables the notes name for one cause. Check names the rest.
const maxNamed = 10

func (w *writer) hub(from config.URL, entities []entity, mappings []mapping, logObstacles []string) {
	w.line("hub:\n  name: %s\n  source: %s", quoted(hubName(from)), w.url(from, "source"))
	w.capture(logObstacles)
	w.line("  archive:\n    keep_changes: 30d # how long the source's archive table keeps a change that has been published")
	w.line("  tables: # each match is published whole, and follows its migrations")
	w.line(`    include: ["*"] # patterns for TABLE or SCHEMA.TABLE`)
	var unfit, numbered []entity
	for _, e := range entities {
		switch {
		case slices.ContainsFunc(mappings, func(m mapping) bool { return m.Entity == e.name && m.problem != "" }):
			unfit = append(unfit, e)
		case e.problem == "" && e.name != discover.Stem(e.table):
			numbered = append(numbered, e)
		}
	}
	w.exclusions(unfit, entities)
	w.entities(numbered)
	w.unpublishable(entities)
}

// exclusions leaves out the tables that do not fit the target's, which the rule for all entities would try to fill.
func (w *writer) exclusions(unfit, all []entity) {
	if len(unfit) == 0 {
		w.line(`    # exclude: [session, "audit_*"]`)
		return
	}
	w.line("    exclude: # these do not fit the target's tables; see their rules below")
	for _, e := range unfit {
		name := strings.Join(discover.Parts(e.table), ".")
		hasNamesake := slices.ContainsFunc(all, func(other entity) bool { return strings.HasSuffix(other.table, "."+e.table) })
		if hasNamesake {
			name = e.sqlSchema + "." + name
		}
		w.line("      - %s", scalar(config.LiteralPattern(name)))
	}
}

// entities shows how to publish part of a table, and names the tables whose entities would otherwise share a name.
func (w *writer) entities(numbered []entity) {
	w.line("  # An entity takes the place of the pattern for its table, for example:")
	if len(numbered) == 0 {
		w.line("  # entities:")
	}
	w.line("  #   account:\n  #     table: account\n  #     evolve: true")
	w.line("  #     exclude: [password_hash] # columns that never leave the source")
	w.line("  #     scope: [city, district]  # columns that say where a record belongs, so that a subscriber can take a part")
	w.line("  #     key: [email]             # columns that are unique together and never NULL, if there is no primary key")
	if len(numbered) > 0 {
		w.line("  entities:")
	}
	for _, e := range numbered {
		w.line("    %s:\n      table: %s\n      evolve: true", quoted(e.name), scalar(e.table))
	}
}

// unpublishable adds notes on the tables that the pattern cannot take yet.
func (w *writer) unpublishable(entities []entity) {
	var keyless []string
	var others []entity
	for _, e := range entities {
		if e.keyless {
			keyless = append(keyless, e.table)
		} else if e.problem != "" {
			others = append(others, e)
		}
	}
	if len(keyless) > maxNamed {
		keyless = append(keyless[:maxNamed], fmt.Sprintf("and %d more", len(keyless)-maxNamed))
	}
	if len(keyless) > 0 {
		w.note(`Not published until they have a primary key, or an entity with a "key": %s`, list(keyless))
	}
	for _, e := range others[:min(len(others), maxNamed)] {
		w.note("Table %s is not published: %s", e.table, e.problem)
	}
	if len(others) > maxNamed {
		w.note("%d more tables are not published; tidings check says why.", len(others)-maxNamed)
	}
}
