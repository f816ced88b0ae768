package sqltarget

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/target"
)

// Format is the version of the bookkeeping tables that this program reads and writes.
const Format = 1

// CheckFormat refuses bookkeeping that a later release wrote.
func CheckFormat(found int) error {
	if found > Format {
		return fmt.Errorf("the target's bookkeeping has format %d, and this tidings knows only format %d; upgrade tidings", found, Format)
	}
	return nil
}

// Shelf starts the id of every note in one book of one subscriber; the note's key follows. An
// index on that one short column is cheap to search, and leaves a planner no choice.
type Shelf string

// ShelfOf returns 12 bytes of a hash, so many that two books never share them.
func ShelfOf(subscriber, book string) Shelf {
	sum := sha256.Sum256([]byte(subscriber + "\x00" + book))
	return Shelf(sum[:12])
}

// ID returns the id of the note with this key.
func (s Shelf) ID(key string) string { return string(s) + key }

// End is above all ids on the shelf, as UTF-8 has no byte 0xFF.
func (s Shelf) End() string { return string(s) + "\xff" }

// Page ends a call of Target.Notes that asked for one note more than limit: that one starts the next.
func Page(notes []target.Note, limit int) (page []target.Note, next string) {
	if len(notes) > limit {
		return notes[:limit], notes[limit].Key
	}
	return notes, ""
}

// Filed is a note under its id.
type Filed struct {
	ID    string
	Value []byte
}

// File returns the notes in the order of the index. Of several with one key, the last counts.
func File(subscriber string, notes []target.Note) []Filed {
	type numbered struct {
		id string
		n  int
	}
	ids, shelves := make([]numbered, len(notes)), map[string]Shelf{}
	for i, note := range notes {
		shelf, known := shelves[note.Book]
		if !known {
			shelf = ShelfOf(subscriber, note.Book)
			shelves[note.Book] = shelf
		}
		ids[i] = numbered{shelf.ID(note.Key), i}
	}
	slices.SortFunc(ids, func(a, b numbered) int {
		if order := strings.Compare(a.id, b.id); order != 0 {
			return order
		}
		return a.n - b.n
	})
	filed := make([]Filed, 0, len(ids))
	for i, id := range ids {
		if i+1 == len(ids) || ids[i+1].id != id.id {
			filed = append(filed, Filed{id.id, notes[id.n].Value})
		}
	}
	return filed
}
