package sqltarget

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/target"
)

// Format is the version of the ledger's tables that this program reads and writes.
const Format = 1

// CheckFormat refuses a ledger that a later release wrote.
func CheckFormat(found int) error {
	if found > Format {
		return fmt.Errorf("the target's ledger has format %d, and this tidings knows only format %d; upgrade tidings", found, Format)
	}
	return nil
}

// IDPrefix starts the id of every note in one namespace of one subscriber; the note's key follows. An
// index on that one short column is cheap to search, and leaves a planner no choice.
type IDPrefix string

// NamespacePrefix returns 12 bytes of a hash, which is enough that two namespaces never collide.
func NamespacePrefix(subscriber, namespace string) IDPrefix {
	sum := sha256.Sum256([]byte(subscriber + "\x00" + namespace))
	return IDPrefix(sum[:12])
}

// ID returns the id of the note with this key.
func (s IDPrefix) ID(key string) string { return string(s) + key }

// End sorts after every id with this prefix, because UTF-8 has no byte 0xFF.
func (s IDPrefix) End() string { return string(s) + "\xff" }

// Page splits the result of a query for limit+1 notes. The extra note's key is the next page's cursor.
func Page(notes []target.Note, limit int) (page []target.Note, next string) {
	if len(notes) > limit {
		return notes[:limit], notes[limit].Key
	}
	return notes, ""
}

// NoteRow is a row of the ledger's note table. A nil Value deletes the row.
type NoteRow struct {
	ID    string
	Value []byte
}

// NoteRows returns the notes in the order of the index. Of several with one key, the last counts.
func NoteRows(subscriber string, notes []target.Note) []NoteRow {
	type numbered struct {
		id string
		n  int
	}
	ids := make([]numbered, len(notes))
	prefixes := map[string]IDPrefix{}
	for i, note := range notes {
		prefix, known := prefixes[note.Book]
		if !known {
			prefix = NamespacePrefix(subscriber, note.Book)
			prefixes[note.Book] = prefix
		}
		ids[i] = numbered{id: prefix.ID(note.Key), n: i}
	}
	slices.SortFunc(ids, func(a, b numbered) int {
		if order := strings.Compare(a.id, b.id); order != 0 {
			return order
		}
		return a.n - b.n
	})
	noteRows := make([]NoteRow, 0, len(ids))
	for i, id := range ids {
		if i+1 == len(ids) || ids[i+1].id != id.id {
			noteRows = append(noteRows, NoteRow{ID: id.id, Value: notes[id.n].Value})
		}
	}
	return noteRows
}
