// Package target is the contract between a subscriber and the database that it writes.
// An engine only writes rows and stores the ledger's entries. The subscriber decides what to write, in the same way for every engine.
// Each engine implements the contract in a package of its own and passes the suite in targettest.
package target

import (
	"context"
	"errors"

	"github.com/tidings/tidings/client/wire"
)

// Target is safe for concurrent use by any number of processes and subscribers. An engine's
// New(config.URL) does not connect yet. Its errors never quote a row or a password.
type Target interface {
	// Describe returns one of the user's tables, or an error that wraps ErrNoTable or a NameError.
	// A target without fixed columns returns a Table that has only its name.
	Describe(ctx context.Context, table string) (Table, error)

	// Plan returns the statements that Install would run, which are none when all is in place.
	// In order they form a script for an administrator, after which Install needs no DDL right.
	Plan(ctx context.Context, create []Table) ([]string, error)

	// Install makes the ledger, and those of the tables that do not exist.
	Install(ctx context.Context, create []Table) error

	// Checkpoint returns a subscriber's last committed checkpoint, the zero one at first.
	Checkpoint(ctx context.Context, subscriber string) (Checkpoint, error)

	// LedgerEntries returns one page of a namespace's committed entries, starting at the cursor from ("" is the start), and the
	// next page's cursor ("" at the end). A ledger entry that exists throughout the scan is returned at least once.
	LedgerEntries(ctx context.Context, subscriber, namespace, from string, limit int) (entries []LedgerEntry, next string, err error)

	// Begin starts the work that follows the checkpoint with this step. Of all transactions that
	// follow one step, one commits; the others get ErrStale from Begin, Write or Commit, and none of
	// their writes overwrites the winner's.
	Begin(ctx context.Context, subscriber string, step int64) (Tx, error)

	// Atomic reports whether a transaction's rows and entries become visible together or not at all.
	Atomic() bool

	// Keys returns up to limit keys of a table's rows, formatted as in Compare. It pages as LedgerEntries does.
	Keys(ctx context.Context, table Table, from string, limit int) (keys []wire.Key, next string, err error)

	Close()
}

// Tx is used by one goroutine.
type Tx interface {
	// LedgerEntries returns the values of a namespace's entries under these keys, nil where there is none.
	LedgerEntries(ctx context.Context, namespace string, keys []string) ([][]byte, error)

	// Write makes the changes in bulk, in whatever order the target's constraints need. A row that
	// the target cannot take exactly is refused and left as it was, and the others are written.
	// An outage, or a missing table, column or privilege, is an error and refuses nothing.
	// Write may be called again in the same transaction.
	Write(ctx context.Context, writes []Write) ([]Refusal, error)

	// Compare tells how the target's rows differ from what Write would leave, by the values that
	// the target's columns would hold. It changes nothing.
	Compare(ctx context.Context, w Write) ([]Comparison, error)

	// Commit saves the entries and the checkpoint of the next step. It returns nil once they and all
	// writes are durable.
	Commit(ctx context.Context, entries []LedgerEntry, state []byte) error

	// Rollback ends a transaction that did not commit, and does nothing otherwise.
	Rollback(ctx context.Context)
}

// EntryInserter is an optional ability of an Atomic target's Tx. It lets a subscriber presume that entries are absent.
type EntryInserter interface {
	// InsertEntries adds entries to the ledger. If one exists, it returns ErrExists, and the transaction must be rolled back.
	InsertEntries(ctx context.Context, entries []LedgerEntry) error
}

// The errors that a subscriber acts on.
var (
	ErrNoTable = errors.New("the table does not exist")
	ErrStale   = errors.New("another worker has moved the checkpoint")
	ErrExists  = errors.New("the ledger already has one of the entries")
)

// NameError says why no table of the target can have a name, and what to write instead.
type NameError string

func (e NameError) Error() string { return string(e) }

// Checkpoint is a subscriber's saved progress. Step counts its commits, and State is opaque to the target.
type Checkpoint struct {
	Step  int64
	State []byte
}

// LedgerEntry is an item of the ledger, which a target keeps for each subscriber beside the rows: versions,
// tombstones, owners and parked records, each kind in a namespace of its own.
type LedgerEntry struct {
	Namespace string // at most 200 bytes of ASCII
	Key       string // at most 2,200 bytes of UTF-8 without NUL, compared byte by byte
	Value     []byte // any bytes, up to wire.MaxRecordBytes and a little; nil deletes the entry
}
