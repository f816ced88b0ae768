package target

import "context"

// Snapshotter is a Target whose Begin writes or locks, and which therefore offers a transaction that only reads.
type Snapshotter interface {
	// BeginSnapshot starts a read-only transaction that sees the ledger and the rows as they are at this step.
	// It returns ErrStale if the checkpoint is at another. It needs only the right to read.
	BeginSnapshot(ctx context.Context, subscriber string, step int64) (Tx, error)
}
