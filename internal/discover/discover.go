// Package discover decides which of a source's tables a hub publishes by pattern, and under which names.
package discover

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// Input is what decides a hub's tables. Its definitions have a hub.
type Input struct {
	config.Definitions
	Tables  []source.Table
	Applied []source.Entity   // of the latest revision
	Retired map[string]string // the table of each entity that the hub once had, by its name
}

// Candidate is a table that the patterns select, as an entity.
type Candidate struct {
	config.Entity
	Schema   string // its table's
	Applied  bool   // the latest revision publishes it
	Obstacle string // why a new one cannot be published, as far as the list of tables shows, with the remedy
}

// Result sorts the tables that no entity of the definitions names.
type Result struct {
	Candidates []Candidate
	Missing    []config.Entity // applied by pattern, and their tables are gone
	Unselected []string        // no pattern includes or excludes these
	Unmatched  []string        // the patterns under "exclude" that match no table
}

// workTable matches the tables that online migration tools fill, swap in and leave behind:
// those of gh-ost, pt-online-schema-change, LHM, pg-osc and Vitess.
var workTable = regexp.MustCompile(`^(_.+_(gho|ghc|ghk|del|new|old)|(lhmn|lhma|pgosc|_vt)_.+)$`)

// IsWorkTable reports whether a table belongs to a migration tool. pg_repack has a schema for its own.
func IsWorkTable(t source.Table) bool {
	return t.Schema == "repack" || workTable.MatchString(bareName(t))
}

// Find applies the hub's patterns. A table keeps the name that it has or once had, and no other table gets that name.
func Find(in Input) Result {
	index := newTableIndex(in.Hub.Source.Scheme(), in.Tables)
	spoken := in.spokenFor(index)
	applied, former := in.knownNames(index)
	patterns := cmp.Or(in.Hub.Tables, new(config.Tables))
	hold := in.holdReason(index)
	excluded := slices.DeleteFunc(slices.Clone(in.Tables), func(t source.Table) bool { return !patterns.Excludes(t.Schema, bareName(t)) })
	result := Result{Unmatched: unmatched(patterns.Exclude, excluded)}
	for _, t := range in.Tables {
		if spoken[t.Name] || t.Part || IsWorkTable(t) || patterns.Excludes(t.Schema, bareName(t)) {
			continue
		}
		if !patterns.Includes(t.Schema, bareName(t)) {
			result.Unselected = append(result.Unselected, t.Name)
			continue
		}
		c := Candidate{Entity: config.Entity{Name: cmp.Or(applied[t.Name].Name, former[t.Name]), Table: t.Name, Evolve: true}}
		c.Schema = t.Schema
		c.Applied = applied[t.Name].Name != ""
		switch {
		case c.Applied:
		case !t.HasKey:
			c.Obstacle = `it has no primary key; add one, or give the table an entity with a "key"`
		default:
			c.Obstacle = cmp.Or(hold, copyReason(t, excluded))
		}
		result.Candidates = append(result.Candidates, c)
	}
	assignNames(result.Candidates, in.takenNames())
	for _, e := range in.Applied {
		if in.Hub.Tables != nil && !e.Events && !in.defines(e.Name) && index.find(e.Table) == "" {
			result.Missing = append(result.Missing, e.Entity)
		}
	}
	return result
}

func unmatched(exclusions []string, tables []source.Table) []string {
	return slices.DeleteFunc(slices.Clone(exclusions), func(pattern string) bool {
		one := config.Tables{Exclude: []string{pattern}}
		return slices.ContainsFunc(tables, func(t source.Table) bool { return one.Excludes(t.Schema, bareName(t)) })
	})
}

func (in Input) defines(entity string) bool {
	return slices.ContainsFunc(in.Hub.Entities, func(e config.Entity) bool { return e.Name == entity })
}

// spokenFor returns the tables that an entity names, or that a subscriber writes.
func (in Input) spokenFor(index tableIndex) map[string]bool {
	tables := map[string]bool{}
	for _, e := range in.Hub.Entities {
		tables[index.find(e.Table)] = true
	}
	for _, s := range in.Subscribers {
		if !s.Target.SameDatabase(in.Hub.Source) {
			continue
		}
		for _, r := range s.Rules {
			tables[index.find(cmp.Or(r.Table, r.Entity))] = true
		}
	}
	return tables
}

// knownNames returns, by table, the applied entities and the names of former ones. It skips names that the definitions now use.
func (in Input) knownNames(index tableIndex) (applied map[string]config.Entity, former map[string]string) {
	applied, former = map[string]config.Entity{}, map[string]string{}
	for _, e := range slices.Backward(in.Applied) {
		if !in.defines(e.Name) {
			applied[index.find(e.Table)] = e.Entity
		}
	}
	for name, table := range in.Retired {
		if !in.defines(name) {
			listed := index.find(table)
			former[listed] = min(name, cmp.Or(former[listed], name))
		}
	}
	return applied, former
}

func (in Input) takenNames() map[string]bool {
	taken := map[string]bool{}
	for _, e := range in.Hub.Entities {
		taken[strings.ToLower(e.Name)] = true
	}
	for _, e := range in.Applied {
		taken[strings.ToLower(e.Name)] = true
	}
	for name := range in.Retired {
		taken[strings.ToLower(name)] = true
	}
	return taken
}

// holdReason says why no new table may be taken now, if so. A table of which only a part is published may have been renamed,
// and the patterns would then publish all of it.
func (in Input) holdReason(index tableIndex) string {
	for _, e := range in.Applied {
		hidden := slices.ContainsFunc(in.Hub.Grants, func(g config.Grant) bool { return len(g.Hide[e.Name]) > 0 })
		partial := len(e.Columns)+len(e.Exclude) > 0 || e.Query != ""
		unchanged := slices.ContainsFunc(in.Hub.Entities, func(def config.Entity) bool {
			return def.Name == e.Name && def.Table == e.Table
		})
		restricted := partial && unchanged || hidden && (unchanged || !in.defines(e.Name))
		if restricted && !e.Events && index.isGone(e.Table) {
			return fmt.Sprintf("it may be table %s under a new name, and entity %s keeps part of that private; "+
				`correct the entity's "table" or remove it, and run tidings apply`, e.Table, e.Name)
		}
	}
	return ""
}

// Mentions reports whether a rule or a grant of the definitions names an entity of their own hub.
func Mentions(defs config.Definitions, entity string) bool {
	for _, g := range defs.Hub.Grants {
		if slices.Contains(g.Entities, entity) || len(g.Hide[entity]) > 0 {
			return true
		}
	}
	return slices.ContainsFunc(defs.Subscribers, func(s config.Subscriber) bool {
		return s.Feed == "" && slices.ContainsFunc(s.Rules, func(r config.Rule) bool { return r.Entity == entity })
	})
}

// Selects reports whether a hub's patterns select a table, as far as its name alone tells.
// A name without a schema is taken to be in the default one.
func Selects(hub config.Hub, sqlName string) bool {
	parts := Parts(sqlName)
	if hub.Tables == nil || len(parts) == 0 {
		return false
	}
	schema, name := "public", parts[len(parts)-1]
	if len(parts) > 1 {
		schema = parts[len(parts)-2]
	} else if address, err := url.Parse(string(hub.Source)); err == nil && address.Scheme == "mysql" {
		schema = strings.TrimPrefix(address.Path, "/")
	}
	return hub.Tables.Includes(schema, name) && !hub.Tables.Excludes(schema, name)
}
