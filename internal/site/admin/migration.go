package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
)

// migration is what has happened to an entity's columns since the applied revision.
type migration struct {
	applied source.Entity // zero for a new entity
	hidden  []string      // the names that the applied grants hide

	copied map[string]string // for a new table, as copiedColumns returns

	before  source.Layout
	now     source.Layout  // with identities and former names; empty if the source gives no layout
	matches []source.Match // for each column of now
}

func readMigration(ctx context.Context, s *site.Site, def config.Entity) (m migration, err error) {
	m.applied, _ = findEntity(s.Revision.Entities, def.Name)
	reader, ok := s.Source.(source.LayoutReader)
	if !ok || def.Events {
		return m, nil
	}
	now, err := reader.Layout(ctx, def)
	if err != nil {
		return m, explain(ctx, s, def, err)
	}
	for _, w := range def.Watch {
		if len(w.Key) == 0 {
			continue
		}
		if now.Watched == nil {
			now.Watched = map[string]source.Layout{}
		}
		now.Watched[w.Table], err = reader.Layout(ctx, config.Entity{Table: w.Table})
		if err != nil {
			return m, explain(ctx, s, def, err)
		}
	}
	m = newMigration(m.applied, def, now)
	if s.Revision.Hub != nil {
		m.hidden = hiddenNames(s.Revision.Hub.Grants, def.Name)
	}
	return m, nil
}

// explain replaces the error of a layout that cannot be read with Describe's, which names the remedy.
func explain(ctx context.Context, s *site.Site, def config.Entity, cause error) error {
	if _, broken := errors.AsType[*source.BrokenError](cause); !broken {
		return cause
	}
	if _, err := s.Source.Describe(ctx, def); err != nil {
		return err
	}
	return cause
}

func newMigration(applied source.Entity, def config.Entity, now source.Layout) migration {
	m := migration{applied: applied, before: appliedLayout(applied), now: now}
	before := m.before
	if def.Query != applied.Query || def.Table != applied.Table && now.Table == "" {
		before.Table = "another" // places mean nothing, so only names are compared
	}
	m.matches = before.Match(now)
	m.now.Dropped = slices.Clone(before.Dropped)
	for at, c := range before.Columns {
		if m.successor(at) < 0 {
			m.now.Dropped = append(m.now.Dropped, c)
		}
	}
	taken := map[string]bool{}
	for _, c := range slices.Concat(before.Columns, before.Dropped) {
		taken[c.Identity()] = true
	}
	m.now.Columns = slices.Clone(now.Columns)
	for i, match := range m.matches {
		c := &m.now.Columns[i]
		identity := c.Name
		if match.Was >= 0 {
			was := before.Columns[match.Was]
			identity = was.Identity()
			c.Former = slices.DeleteFunc(was.Names(), func(name string) bool { return name == c.Name })
			c.Shown = was.Shown
			if was.Name != c.Name && applied.Schema.Find(identity) >= 0 {
				c.Shown = append(slices.Clone(was.Shown), was.Name)
			}
		}
		for n := 2; match.Was < 0 && taken[identity]; n++ {
			identity = fmt.Sprintf("%s#%d", c.Name, n)
		}
		taken[identity] = true
		if identity != c.Name {
			c.ID = identity
		}
	}
	return m
}

// appliedLayout returns an entity's layout. For one that was saved without, it lists the columns that the entity names.
func appliedLayout(e source.Entity) source.Layout {
	if len(e.Layout.Columns) > 0 || e.Events {
		return e.Layout
	}
	layout := source.Layout{Table: "unknown"}
	for _, c := range e.Schema.Columns {
		layout.Columns = append(layout.Columns, source.LayoutColumn{Name: c.Name, ID: c.ID})
	}
	for _, name := range e.Exclude {
		layout.Columns = append(layout.Columns, source.LayoutColumn{Name: name, Private: true})
	}
	return layout
}

// successor returns the index in m.now of an earlier column, or -1 if it was dropped.
func (m migration) successor(at int) int {
	return slices.IndexFunc(m.matches, func(match source.Match) bool { return match.Was == at })
}

// newName returns what a column of the applied revision is called now. A dropped column keeps its name,
// as does one whose rename is a guess, unless that is enough.
func (m migration) newName(name string, guess bool) string {
	at := m.before.Index(name)
	if at < 0 {
		return name
	}
	i := m.successor(at)
	if i < 0 || m.matches[i].Guess && !guess {
		return name
	}
	return m.now.Columns[i].Name
}
