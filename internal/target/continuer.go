package target

import "context"

// Continuer is an optional ability of a Tx that must read a ledger entry before it can write it.
type Continuer interface {
	// Continue is Begin for the step that the transaction has just committed.
	// The new transaction need not read the entries that this one knows.
	Continue(ctx context.Context) (Tx, error)
}
