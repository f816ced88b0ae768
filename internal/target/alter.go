package target

import (
	"context"
	"errors"

	"github.com/tidings/tidings/client/wire"
)

// Alterer is an optional ability of a Target with fixed columns. Its Install marks each table as made by tidings,
// and each column with its Identity, in the transaction or statement that creates them.
type Alterer interface {
	// Layout reads a table with its marks. Its errors are those of Describe.
	Layout(ctx context.Context, table string) (Layout, error)

	// Judge tells what a table's column needs in order to hold the values of a source's column, whose type is the engine's.
	Judge(table Layout, column, engine string, source wire.Column) Fit

	// AlterScript returns the statements of an alteration, for an operator to run in order. It changes nothing.
	// Those for a table that is not Made leave no marks.
	AlterScript(ctx context.Context, a Alteration) ([]string, error)

	// AlterTable alters a table that is Made. Names, types, key and marks change together or not at all, and not before
	// the columns to be emptied are empty. The table's next Stamp differs from its last, and does not replace it.
	// It fails with ErrAltered, ErrBusy, a RefusedError, or the error of an outage.
	AlterTable(ctx context.Context, a Alteration) error
}

// Layout is a table with its marks. A column's ID is the identity that it is marked with. It is empty for a column that
// the table's owner added, and in a table that was made before there were marks.
type Layout struct {
	Table
	Made bool // tidings made the table, or the operator has handed it over

	// Handover is the statement by which an operator lets tidings alter a table that is not Made. It is empty if there is none.
	Handover string
}

// Fit is what a column needs in order to hold a source's values.
type Fit int

// The judgements.
const (
	Fits   Fit = iota // nothing; the column may be wider than its source
	Widens            // a change of type that keeps every value
	Lossy             // a change of type that could lose values or fail, which is for an operator to make
)

// Alteration is a set of changes to one table. They are made at once, so names may swap or form a chain.
type Alteration struct {
	From    Layout // as Layout returned it
	Engine  string // the engine whose type names the changes use
	Columns []ColumnChange

	// Key is the new primary key, by the new names, or nil to keep it. The target refuses one that the rows do not satisfy.
	Key []string
}

// ColumnChange adds, changes or drops a column. A column has at most one in an Alteration.
type ColumnChange struct {
	From string // the column's present name, or "" to add a nullable column

	// To has the column's new name. An ID becomes its mark, and without one it keeps its mark; an added column is marked with its
	// Identity. Kind, Element and Type are those of its source, and matter only to add or retype it.
	To wire.Column

	Retype bool // to the type that Judge has in mind; only AlterScript takes a Lossy change
	Relax  bool // let it be NULL
	Empty  bool // set it to NULL in every row, which implies Relax
	Drop   bool // To is not used
}

// The errors of AlterTable after which nothing has changed.
var (
	ErrAltered = errors.New("the table has changed since it was read") // read its Layout and decide again
	ErrBusy    = errors.New("another session is using the table")      // try again later
)

// RefusedError says why the target does not make an alteration, such as a missing privilege or a view on the column.
// It lasts until an operator acts.
type RefusedError string

func (e RefusedError) Error() string { return string(e) }

// FieldEraser is an optional ability of a Target without fixed columns, whose rows keep a field until it is erased.
type FieldEraser interface {
	// EraseFields removes these fields from all rows of a table, of which it uses Name and Key. It may be repeated after a crash.
	EraseFields(ctx context.Context, table Table, fields []string) error
}
