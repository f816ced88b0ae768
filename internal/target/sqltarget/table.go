// Package sqltarget is what the SQL targets share: which values a column holds exactly, in which
// order rows are written, and how the rows that a database refuses are found among the others.
package sqltarget

import (
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// Table is one of the user's tables, with everything that is needed to write it without loss.
type Table struct {
	Name          string // quoted as in SQL, and safe in a statement
	Engine        string
	Columns       []*Column
	Generated     []string // the columns that the database computes, which are not among Columns
	Key           []string
	Unique        [][]string
	ForeignKeys   []ForeignKey
	UniqueIndexes int  // how many unique indexes of any kind there are
	HasChecks     bool // whether a CHECK or a generated column depends on the values

	// Constraints maps the name of each single-column constraint or index to its column.
	Constraints map[string]string
}

// ForeignKey is the contract's.
type ForeignKey = target.ForeignKey

// Unlimited is the Scale of a column that keeps every decimal.
const Unlimited = 1 << 30

// Column is a column that can be written. Its limits are those that a database would enforce by
// silently changing a value. The database may still reject a value that is within them.
type Column struct {
	wire.Column
	Mark string // the identity that it is marked with, or ""

	Required      bool // an insert must name it
	Folded        bool // compares without regard to case or trailing spaces
	InUniqueIndex bool // a unique index depends on it
	Referenced    bool // a foreign key points at it
	Immutable     bool // an update cannot set it
	AutoIncrement bool // a high value would move the counter that numbers new rows

	Chars         int  // the most characters; 0 is no limit
	Bytes         int  // the most bytes; 0 is no limit
	Fixed         bool // pads bytes with zeros, or drops the spaces that end a text
	NoNUL         bool
	Bits          int // the width of an integer or a float
	Unsigned      bool
	Digits        int  // the precision of a decimal; 0 is no limit
	Scale         int  // the decimals of a number, or of a second
	SpecialValues bool // holds NaN, the infinities and dates outside the years 1 to 9999

	// Check returns why the engine cannot hold a text that is within the limits above, or "".
	Check func(text string) string
}

// Column returns the column of this name, or nil.
func (t *Table) Column(name string) *Column {
	if i := slices.IndexFunc(t.Columns, func(c *Column) bool { return c.Name == name }); i >= 0 {
		return t.Columns[i]
	}
	return nil
}

// ColumnsNamed returns the table's columns of these names.
func (t *Table) ColumnsNamed(names []string) ([]*Column, error) {
	columns := make([]*Column, len(names))
	for i, name := range names {
		columns[i] = t.Column(name)
		if columns[i] == nil {
			return nil, fmt.Errorf("table %s has no column %q that can be written; add it, or change the rule", t.Name, name)
		}
	}
	return columns, nil
}

// AddUnique records a unique index. It counts as a key if it covers all rows and has only plain columns.
// An index on an expression may depend on any column.
func (t *Table) AddUnique(columns []string, primary, allRows bool) {
	_, err := t.ColumnsNamed(columns)
	hasExpression := err != nil
	for _, c := range t.Columns {
		c.InUniqueIndex = c.InUniqueIndex || hasExpression || slices.Contains(columns, c.Name)
	}
	switch {
	case hasExpression || !allRows:
	case primary:
		t.Key = columns
	default:
		t.Unique = append(t.Unique, columns)
	}
}

// AddReference records one column of a foreign key. The first starts a new key.
func (t *Table) AddReference(first bool, from, parent, to string) {
	if first {
		t.ForeignKeys = append(t.ForeignKeys, ForeignKey{Parent: parent})
	}
	f := &t.ForeignKeys[len(t.ForeignKeys)-1]
	f.From = append(f.From, from)
	f.To = append(f.To, to)
}

// RefersTo reports whether the table has a foreign key to a parent.
func (t *Table) RefersTo(parent *Table) bool {
	return slices.ContainsFunc(t.ForeignKeys, func(f ForeignKey) bool { return f.Parent == parent.Name })
}

// HasNullableUnique reports whether a swap could set a column to NULL for a moment. Only then does Column.Referenced matter.
func (t *Table) HasNullableUnique() bool {
	return slices.ContainsFunc(t.Columns, func(c *Column) bool { return c.InUniqueIndex && c.Nullable })
}

// Description returns the table as Target.Describe does.
func (t *Table) Description() target.Table {
	out := target.Table{Name: t.Name, Engine: t.Engine, Key: t.Key, Unique: t.Unique, Generated: t.Generated, ForeignKeys: t.ForeignKeys}
	for _, c := range t.Columns {
		out.Columns = append(out.Columns, c.Column)
		if c.Required {
			out.Required = append(out.Required, c.Name)
		}
		if c.Folded {
			out.Folded = append(out.Folded, c.Name)
		}
	}
	return out
}

// Names returns the names of the columns.
func Names(columns []wire.Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}

// StartKeyPage starts a page of Target.Keys. It returns the key's columns, and the last key of the page
// before, if there was one.
func (t *Table) StartKeyPage(key []string, from string) (columns []*Column, last wire.Key, err error) {
	if len(key) == 0 {
		return nil, nil, fmt.Errorf("table %s has no primary key; add one", t.Name)
	}
	if from != "" {
		last, err = wire.ParseKey(from)
		if err != nil || len(last) != len(key) {
			return nil, nil, fmt.Errorf("the cursor is not a key of table %s", t.Name)
		}
	}
	columns, err = t.ColumnsNamed(key)
	return columns, last, err
}

// NextKey returns the cursor that follows a page of Target.Keys.
func NextKey(keys []wire.Key, limit int) string {
	if len(keys) == 0 || len(keys) < limit {
		return ""
	}
	return keys[len(keys)-1].String()
}
