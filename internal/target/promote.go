package target

import (
	"context"

	"github.com/tidings/tidings/internal/db/tabledef"
)

// Promoter is an optional ability of a Target: it can be made ready for an application's own writes.
type Promoter interface {
	// Definition reads one of the user's tables.
	Definition(ctx context.Context, table string) (tabledef.Table, error)

	// Advance moves a column's counter past the column's values, and past another counter unless that is nil.
	// It never moves a counter back.
	Advance(ctx context.Context, table tabledef.Table, column tabledef.Column, past *tabledef.Counter) error

	// AlterColumn returns the statements that make a column of the table as wanted. Like AddIndex and
	// AddForeignKey, it returns none if the engine cannot do that.
	AlterColumn(table tabledef.Table, wanted tabledef.Column) []string
	AddIndex(table tabledef.Table, index tabledef.Index) []string
	AddForeignKey(table tabledef.Table, key tabledef.ForeignKey) []string

	// Alter runs the statements that one of those three returned.
	Alter(ctx context.Context, statements []string) error

	// DropLedger drops the ledger's tables unless inUse is true of some checkpoint, and reports whether they are gone.
	// It leaves a list of the checkpoints' names.
	DropLedger(ctx context.Context, inUse func(name string, state []byte) bool) (gone bool, err error)

	// WasPromoted reports whether a subscriber is on the list that DropLedger leaves.
	WasPromoted(ctx context.Context, subscriber string) (bool, error)
}

// SequenceAdvancer is an optional ability of a Promoter whose engine has sequences.
type SequenceAdvancer interface {
	// AdvanceFreeSequences moves each sequence that fills no column past the one of its name among these.
	AdvanceFreeSequences(ctx context.Context, past []tabledef.Counter) error
}
