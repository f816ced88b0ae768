package source

import (
	"context"
	"errors"
	"time"
)

// LogReader is a source that can take its changes from the database's own log, in place of triggers. The hub keeps what
// is read in its store, and adds it to the changes of a Scan, which still finds the events in the work table.
type LogReader interface {
	// LogOrigin returns a position from which no later commit is missed, and before which every commit is visible.
	// It replaces a slot that is lost. Whoever starts there must resync every entity.
	LogOrigin(ctx context.Context) (LogPosition, error)

	// ReadLog passes what follows a position to save, in commit order, until the context ends or it fails. It also passes
	// chunks without changes as the log moves on. It lets the server discard the log up to a chunk only after save has
	// called that chunk durable. Only one process reads at a time: the others get ErrLogBusy.
	ReadLog(ctx context.Context, entities []Entity, after LogPosition, save func(LogChunk) (durable bool, err error)) error

	// LogEnd returns an offset that follows every commit made before the call.
	LogEnd(ctx context.Context) (LogOffset, error)

	// NudgeLog writes to the log, so that the reader passes a Nudged chunk that is beyond every earlier LogEnd.
	NudgeLog(ctx context.Context) error

	// RetainedLog returns how many bytes of log follow a position, or are kept for it.
	RetainedLog(ctx context.Context, after LogPosition) (int64, error)
}

// LogSnapshot is the Snapshot of a LogReader's Scan.
type LogSnapshot interface {
	Snapshot

	// LogEnd returns an offset that follows every commit that the snapshot shows.
	LogEnd(ctx context.Context) (LogOffset, error)

	// Shows reports whether the snapshot is sure to show all of a chunk's transactions. A commit is in the log before it is visible.
	Shows(ctx context.Context, fence LogFence) (bool, error)
}

// LogOffset orders the points of one server's log. Offsets from before a LogOrigin do not compare with later ones.
type LogOffset uint64

// LogPosition is a point between two transactions of the log.
type LogPosition struct {
	Offset LogOffset `json:"offset"`
	Resume string    `json:"resume,omitzero"` // what else the engine needs to go on from here, in its own form
}

// LogFence identifies a chunk's transactions, in the engine's own form.
type LogFence []byte

// LogChunk is a bounded run of committed changes: many small transactions, or part of a large one.
type LogChunk struct {
	Changes []Change
	Oldest  time.Time // when the first was committed
	Fence   LogFence

	// Through follows the last transaction that has ended. So the parts of a large one come again after a restart.
	Through LogPosition
	Nudged  bool // another process waits to see Through in the store
}

// The errors of ReadLog that the hub acts on.
var (
	ErrLogBusy = errors.New("another process reads the log")
	ErrLogLost = errors.New("the source no longer has the log that follows the hub's position")
)
