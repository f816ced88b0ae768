package admin

import (
	"context"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
)

// Describe returns the shape that apply would give an entity. Its columns keep the identities that they have in the applied
// revision. A column that may have a private one's values is held, and so left out, as is any new column of an entity that
// does not evolve, unless the definition or publish (as ENTITY.COLUMN) names it.
func Describe(ctx context.Context, s *site.Site, def config.Entity, publish ...string) (source.Entity, error) {
	m, err := readMigration(ctx, s, def)
	if err != nil {
		return source.Entity{}, err
	}
	if err := m.checkOldNames(def, publish); err != nil {
		return source.Entity{}, err
	}
	return m.describe(ctx, s, def, publish)
}

// describeRenamed is Describe for an applied definition, which it returns with the names that its columns have now.
func describeRenamed(ctx context.Context, s *site.Site, def config.Entity) (source.Entity, config.Entity, error) {
	m, err := readMigration(ctx, s, def)
	if err != nil {
		return source.Entity{}, def, err
	}
	def = m.renamed(def)
	e, err := m.describe(ctx, s, def, nil)
	return e, def, err
}

func (m migration) describe(ctx context.Context, s *site.Site, def config.Entity, publish []string) (source.Entity, error) {
	present, err := m.withoutDropped(def)
	if err != nil {
		return source.Entity{}, err
	}
	e, err := s.Source.Describe(ctx, present)
	if err != nil {
		return e, err
	}
	if len(m.now.Columns) > 0 {
		e, err = m.identify(e, publish)
		if err != nil {
			return e, err
		}
	}
	switch {
	case m.applied.Name == "":
		return holdIfReadded(ctx, s, e, publish)
	case !def.Evolve:
		applied := m.applied
		applied.Entity = m.renamed(applied.Entity)
		e, err = holdNewColumns(applied, e, publish)
		if err != nil {
			return e, err
		}
	}
	e.Schema.Withheld, err = m.withheld(ctx, s, e)
	e.Schema = e.Schema.Identified()
	return e, err
}

// identify gives a described entity its layout and its columns' identities, and holds those that may be private.
func (m migration) identify(e source.Entity, publish []string) (source.Entity, error) {
	if slices.ContainsFunc(e.Selected, func(c wire.Column) bool { return m.now.Index(c.Name) < 0 }) {
		return e, source.Broken("table %s was altered while it was being described; try again", e.Table)
	}
	withIDs := func(columns []wire.Column) []wire.Column {
		columns = slices.Clone(columns)
		for i, c := range columns {
			columns[i].ID = m.now.Columns[m.now.Index(c.Name)].ID
		}
		return columns
	}
	e.Schema.Columns = withIDs(e.Schema.Columns)
	e.Schema = e.Schema.Identified()
	e.Selected = withIDs(e.Selected)
	return m.holdPrivate(e, publish)
}

// withheld returns the identities of the columns that were published, and are kept back although the source has them.
// One stays on the list after it is dropped, for the consumers that have yet to erase it.
func (m migration) withheld(ctx context.Context, s *site.Site, e source.Entity) ([]string, error) {
	withheld := slices.Clone(m.applied.Schema.Withheld)
	for _, c := range slices.Concat(e.Layout.Columns, e.Layout.Dropped) {
		at := m.applied.Schema.Find(c.Identity())
		if at < 0 || e.Schema.Find(c.Identity()) >= 0 {
			continue
		}
		keptBack := c.Private && slices.ContainsFunc(e.Layout.Columns, func(now source.LayoutColumn) bool {
			return now.Identity() == c.Identity()
		})
		if !keptBack && e.Query != m.applied.Query {
			var err error
			keptBack, err = inTables(ctx, s, e, c.Name)
			if err != nil {
				return nil, err
			}
		}
		if keptBack {
			withheld = append(withheld, c.Identity())
		}
	}
	withheld = slices.DeleteFunc(withheld, func(identity string) bool { return e.Schema.Find(identity) >= 0 })
	slices.Sort(withheld)
	return slices.Compact(withheld), nil
}

// inTables reports whether one of an entity's tables has a column, which its query then leaves out by choice.
func inTables(ctx context.Context, s *site.Site, e source.Entity, column string) (bool, error) {
	reader, ok := s.Source.(source.LayoutReader)
	if !ok || e.Query == "" {
		return false, nil
	}
	for _, table := range e.Tables() {
		layout, err := reader.Layout(ctx, config.Entity{Table: table})
		if err != nil {
			return false, err
		}
		if layout.Index(column) >= 0 {
			return true, nil
		}
	}
	return false, nil
}
