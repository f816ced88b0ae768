package source

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidings/tidings/internal/config"
)

// LayoutReader is a source that can list the columns which a definition chooses from.
type LayoutReader interface {
	// Layout returns the columns of the definition's query, or else of its table, with only Name, Type and Number set.
	// What is wrong with the table or the query comes as a *BrokenError.
	Layout(ctx context.Context, def config.Entity) (Layout, error)
}

// Layout is every column that a table or a query had, published or not.
type Layout struct {
	Table   string         `json:"table,omitzero"` // the engine's id of the table, within which the columns' numbers hold
	Columns []LayoutColumn `json:"columns,omitempty"`
	Dropped []LayoutColumn `json:"dropped,omitempty"` // from earlier layouts

	Watched map[string]Layout `json:"watched,omitempty"` // by the table's name in the config
}

// LayoutColumn is one column of a Layout.
type LayoutColumn struct {
	Name   string `json:"name"`
	Type   string `json:"type"`            // in a form of the engine's choice, without a length
	Number int    `json:"number,omitzero"` // the engine's own id of the column, if it has one

	ID      string   `json:"id,omitzero"`       // as in wire.Column
	Former  []string `json:"former,omitempty"`  // its earlier names
	Shown   []string `json:"shown,omitempty"`   // those of them under which it was published
	Private bool     `json:"private,omitzero"`  // the definition or a grant keeps it back, or it is held for one that is
	HeldFor string   `json:"held_for,omitzero"` // the private column whose values it may have
}

// Identity is as in wire.Column.
func (c LayoutColumn) Identity() string { return cmp.Or(c.ID, c.Name) }

// Names returns the column's name and its earlier ones.
func (c LayoutColumn) Names() []string { return append([]string{c.Name}, c.Former...) }

// Index returns the index of a column in Columns, or -1.
func (l Layout) Index(name string) int {
	return slices.IndexFunc(l.Columns, func(c LayoutColumn) bool { return c.Name == name })
}

// HasPrivate reports whether a column is private.
func (l Layout) HasPrivate() bool {
	return slices.ContainsFunc(l.Columns, func(c LayoutColumn) bool { return c.Private })
}

// CheckNames returns a BrokenError if reading the entity's columns by name, from a table or a query that now has this layout,
// might yield the values of a private column.
func (e Entity) CheckNames(now Layout) error {
	for i, match := range e.Layout.Match(now) {
		name := now.Columns[i].Name
		if e.Schema.Index(name) < 0 && !e.Locates(name) {
			continue
		}
		for _, from := range []int{match.Was, match.Maybe} {
			if from >= 0 && e.Layout.Columns[from].Private && e.Layout.Columns[from].Name != name {
				return Broken("column %q has taken the place of %q, which is kept back; correct the definition and run tidings apply",
					name, e.Layout.Columns[from].Name)
			}
		}
	}
	return nil
}
