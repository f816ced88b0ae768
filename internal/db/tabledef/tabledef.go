// Package tabledef describes what a table has besides its rows, in terms that SQL engines share.
package tabledef

import "slices"

// Table is the definition of a table.
type Table struct {
	Name        string // quoted for SQL, and the same however the table was asked for
	BareName    string // without the schema and the quotes
	Engine      string
	Columns     []Column
	Indexes     []Index // with the primary key's
	ForeignKeys []ForeignKey
	Others      []string // what is never carried to another table, in words: "trigger audit"
}

// Column is one column of a table.
type Column struct {
	Name      string
	Type      string
	NotNull   bool
	Generated bool
	Default   Default
	Counter   *Counter // nil unless a sequence or an auto-increment fills it

	// Only MySQL has these.
	StampsUpdates bool   // ON UPDATE CURRENT_TIMESTAMP
	Attributes    string // the collation and the comment, which MODIFY COLUMN must repeat
}

// Counter is a sequence or an auto-increment.
type Counter struct {
	Sequence string // quoted for SQL; empty for an auto-increment
	Last     int64  // the last value that it gave, or the one before its first
	Step     int64
	Hidden   bool // the role may not read it, so Last is unknown
}

// DefaultKind says how far a default can be carried.
type DefaultKind int

// The kinds of default.
const (
	NoDefault DefaultKind = iota
	Constant              // a number or a text; a boolean is 1 or 0
	Now                   // the current date and time
	Today                 // the current date
	Native                // an expression that any database of the same engine understands
	Local                 // an expression that needs other objects of its database
)

// Default is a column's default. Text is the value of a Constant, and otherwise the expression.
type Default struct {
	Kind DefaultKind
	Text string
}

// Index is an index, or the one behind a unique constraint.
type Index struct {
	Name       string
	Unique     bool
	Columns    []string // of a Plain index in order; otherwise all that it uses
	Descending []bool   // for each column of a Plain index
	Plain      bool     // a B-tree over whole columns and all rows

	Kind   string // MySQL's FULLTEXT or SPATIAL
	Native string // what follows the table's name in CREATE INDEX; empty if that needs other objects of its database
}

// ForeignKey is a foreign key. Its actions are SQL, such as SET NULL.
type ForeignKey struct {
	Name          string
	Columns       []string
	Parent        string // as Table.Name
	ParentColumns []string
	OnUpdate      string
	OnDelete      string
	Deferral      string // PostgreSQL's DEFERRABLE clause, if any
}

// Column returns the column with a name, and whether there is one.
func (t Table) Column(name string) (Column, bool) {
	i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
	if i < 0 {
		return Column{}, false
	}
	return t.Columns[i], true
}

// Beyond reports whether a value lies further than Last in the counter's direction.
func (c Counter) Beyond(value int64) bool {
	if c.Step < 0 {
		return value < c.Last
	}
	return value > c.Last
}
