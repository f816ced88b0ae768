// Package source is the contract between a hub and the database that it publishes.
// An engine implements it in a package of its own and passes the suite in sourcetest.
package source

import (
	"context"
	"errors"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

// Options configure an engine's New, which does not connect yet.
type Options struct {
	URL     config.URL
	Hub     string // a database is captured by one hub; another is refused
	Capture config.Capture
}

// Source is safe for concurrent use by any number of processes, and keeps no session state between
// transactions. Its errors never quote a row or a password.
type Source interface {
	Installer
	Inspector

	// Origin returns a position from which no later commit is missed. Whoever starts there must
	// resync every entity. Events that still wait come after it, and some may come a second time.
	Origin(ctx context.Context) (Position, error)

	// Backlog counts the committed changes past a position, up to limit. With a limit of 1 it is
	// cheap enough to poll 100 times a second, however many earlier changes the work table holds.
	Backlog(ctx context.Context, after Position, limit int) (Backlog, error)

	// Scan takes up to limit committed changes past a position, and calls read once with them and
	// the snapshot that they were found in. The position that it returns may be thrown away; one
	// that is passed back in has been stored durably, except for an AheadScanner. A failed Scan may simply be repeated.
	Scan(ctx context.Context, entities []Entity, after Position, limit int, read func(Changes, Snapshot) error) (Position, error)

	// MarkNotified records that every change up to the position has been published as of a batch.
	// It may repeat, never moves back, and ignores a position from before a rewind.
	MarkNotified(ctx context.Context, batch int64, upTo Position) error

	// Acknowledge turns rversion odd in the rows that still have the given even value, causing no
	// change. It waits for no lock, and returns the receipts of the rows that were locked.
	Acknowledge(ctx context.Context, e Entity, receipts []Receipt) (skipped []Receipt, err error)

	// Archive moves up to limit notified changes made before a time to the archive table.
	Archive(ctx context.Context, before time.Time, limit int) (moved int, err error)

	// Prune deletes up to limit archived changes made before a time.
	Prune(ctx context.Context, before time.Time, limit int) (deleted int, err error)

	// History returns the latest changes to one record, archived or not, newest first.
	History(ctx context.Context, e Entity, key wire.Key, limit int) ([]Trace, error)

	Close()
}

// ArchiveSizer is a source whose archive takes room in the application's database.
type ArchiveSizer interface {
	// ArchiveBytes returns the server's estimate for the archive table and its indexes.
	ArchiveBytes(ctx context.Context) (int64, error)
}

// Position says which changes have been taken. Only its engine can read it.
type Position []byte

// ErrRewound is returned by Backlog and Scan when the position is not part of this database's
// history, because the source or the store was restored or moved. A poll may take a second to notice.
var ErrRewound = errors.New("the source and the store disagree about the past; one of them was restored or moved")

// Backlog is what waits in the work table, where triggers record changes.
type Backlog struct {
	Changes int
	Oldest  time.Time // of the changes counted
}

// Snapshot reads one state of the database. A method that fails because of its entity alone (a
// dropped column, a changed type, a failing query, a locked table) returns a *BrokenError, and the
// snapshot stays usable for the others.
type Snapshot interface {
	// Read yields the current rows of the records with these keys, with the rows of one record adjacent.
	// A key that no row can have, such as one from before the key was redefined, yields nothing.
	// A row holds the wire text of each of e.Selected, nil for NULL, and is valid during the call.
	// An engine that can tell cheaply that a row is past wire.MaxRecordBytes does not fetch it: it
	// yields the key and the scope alone, as tooLarge. Read stops at yield's first error and returns it.
	Read(ctx context.Context, e Entity, keys []wire.Key, yield func(row [][]byte, tooLarge bool) error) error

	// Keys returns up to limit distinct keys of the entity's table that follow after (nil: the
	// first) in an order of the engine's choice. A page costs the same wherever it starts.
	Keys(ctx context.Context, e Entity, after wire.Key, limit int) ([]wire.Key, error)

	// Lookup returns up to limit distinct keys of the records that changes to a watched table touch.
	Lookup(ctx context.Context, e Entity, table string, changes []Change, limit int) ([]wire.Key, error)
}

// BrokenError stalls one entity. Its reason names the remedy and goes to the status, not to logs.
type BrokenError struct{ Reason string }

func (e *BrokenError) Error() string { return e.Reason }

// Receipt is the even rversion that was published for a record.
type Receipt struct {
	Key      wire.Key `json:"key"`
	RVersion int64    `json:"rversion"`
}

// Trace is one row of the work table or the archive.
type Trace struct {
	ID       int64
	Type     int
	At       time.Time
	Archived bool

	Table  string `json:",omitzero"` // the watched table, if the change was made there
	Whole  bool   `json:",omitzero"` // it stands for every record, as a TRUNCATE does
	Values string `json:"-"`         // as in Change
	Event  *Event `json:"-"`         // if the row is an emitted event
}

// WithContent returns the trace with the event that its row's content describes, if it describes one.
func (t Trace) WithContent(content []byte) Trace {
	if c, isEvent := Emitted("", "", content, t.At); isEvent {
		t.Event = c.Event
	}
	return t
}
