package sqltarget

import (
	"context"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// Session is an engine's open transaction. An error of an attempt or Match is a *RowError when one of the
// rows caused it, and then the transaction continues as if the call had not been made. A text key
// matches only the row with exactly that text, whatever the collation.
type Session interface {
	// Tables returns the tables as they are now.
	Tables(ctx context.Context, names []string) ([]*Table, error)

	// Attempt writes all of the row sets in order, or none. It leaves no constraint to be checked later.
	Attempt(ctx context.Context, rowSets []RowSet) error

	// AttemptCycle is Attempt for new rows that refer to each other, or for the deletes of such rows.
	AttemptCycle(ctx context.Context, rowSets []RowSet) error

	// Find returns a result for each row of the search. It runs under a savepoint that the caller rolls back.
	Find(ctx context.Context, search Search) ([]Found, error)

	// Referrers returns the foreign keys that refer to a table, as far as the role can see them.
	Referrers(ctx context.Context, t *Table) ([]Referrer, error)

	// Match compares each row of the row set with the stored row of its key.
	Match(ctx context.Context, s RowSet) ([]target.Comparison, error)

	// Exec runs a statement that sets, releases or returns to a savepoint.
	Exec(ctx context.Context, statement string) error
}

// Shape is a target.Write without its rows, in terms of the table's own columns.
type Shape struct {
	Table   *Table
	Action  target.Action
	Columns []*Column
	KeyLen  int
}

// RowSet is some rows of one shape. Each value has passed its column's Convert, and no key is NULL.
type RowSet struct {
	*Shape
	Rows [][]wire.Value
	New  bool // the rows are to be inserted, and refused if they exist; set only for an Inserter
}

// Index returns the position of a column in the shape, or -1.
func (s *Shape) Index(column string) int {
	return slices.IndexFunc(s.Columns, func(c *Column) bool { return c.Name == column })
}

// KeyedBy reports whether these are the shape's key columns, in any order.
func (s *Shape) KeyedBy(key []string) bool {
	return len(key) == s.KeyLen && !slices.ContainsFunc(s.Columns[:s.KeyLen], func(c *Column) bool { return !slices.Contains(key, c.Name) })
}

// Cause is the reason why a database rejects a row.
type Cause int

// The causes. A change to another row may remove any but the first.
const (
	BadValue Cause = iota
	UniqueViolation
	ForeignKeyViolation
	MissingColumn // an insert lacks a required column
)

// RowError is a database's rejection of a row.
type RowError struct {
	Cause  Cause
	Column string // if known
	Reason string // may quote the row
}

// Error leaves the reason out, as errors are logged.
func (f *RowError) Error() string { return "the target refuses a row" }

func shapeOf(table *Table, w target.Write) (*Shape, error) {
	names := Names(w.Columns)
	if w.Action == target.Delete {
		names = names[:w.KeyLen]
	}
	columns, err := table.ColumnsNamed(names)
	return &Shape{Table: table, Action: w.Action, Columns: columns, KeyLen: w.KeyLen}, err
}
