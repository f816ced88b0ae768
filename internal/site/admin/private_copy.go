package admin

import (
	"context"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/discover"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
)

// describeMatch is Describe for a table that a pattern has found. A new one may be a backup of a published table, or
// either side of a swap, so it holds the columns that are private in a table which it resembles.
func describeMatch(ctx context.Context, s *site.Site, def config.Entity, publish ...string) (source.Entity, error) {
	m, err := readMigration(ctx, s, def)
	if err != nil {
		return source.Entity{}, err
	}
	if m.applied.Name == "" {
		m.copied = copiedColumns(def.Table, m.now, s.Revision.Entities)
	}
	return m.describe(ctx, s, def, publish)
}

// copiedColumns returns, by name, the private column (as ENTITY.COLUMN) that each column of a new table may be a copy of.
func copiedColumns(table string, now source.Layout, applied []source.Entity) map[string]string {
	copied := map[string]string{}
	for _, e := range applied {
		selects := e.Query != "" || len(e.Columns) > 0
		if e.Events || !selects && !e.Layout.HasPrivate() && len(e.Exclude) == 0 {
			continue
		}
		original := appliedLayout(e)
		named := discover.IsCopyName(table, e.Table)
		if !named && !sharesMostColumns(original, now) {
			continue
		}
		for _, c := range now.Columns {
			isPrivate := func(other source.LayoutColumn) bool { return other.Private && slices.Contains(other.Names(), c.Name) }
			unselected := named && selects && e.Schema.Index(c.Name) < 0 // a query's layout lacks what it leaves out
			if unselected || slices.ContainsFunc(slices.Concat(original.Columns, original.Dropped), isPrivate) {
				copied[c.Name] = e.Name + "." + c.Name
			}
		}
	}
	return copied
}

func sharesMostColumns(a, b source.Layout) bool {
	shared := 0
	for _, c := range a.Columns {
		if b.Index(c.Name) >= 0 {
			shared++
		}
	}
	return 2*shared > max(len(a.Columns), len(b.Columns))
}

// markHidden makes private in the entities' layouts those published columns that the grants hide, and no others.
// From the revision that hides a column, a read then fails if that column has taken another's name.
func markHidden(entities []source.Entity, grants []config.Grant) []source.Entity {
	entities = slices.Clone(entities)
	for i, e := range entities {
		m := migration{hidden: hiddenNames(grants, e.Name)}
		columns := slices.Clone(e.Layout.Columns)
		for at, c := range columns {
			if e.Schema.Index(c.Name) >= 0 {
				columns[at].Private = m.isHidden(c)
			}
		}
		entities[i].Layout.Columns = columns
	}
	return entities
}

func hiddenNames(grants []config.Grant, entity string) (names []string) {
	for _, g := range grants {
		names = append(names, g.Hide[entity]...)
	}
	return names
}
