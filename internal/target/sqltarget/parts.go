package sqltarget

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"slices"
)

// partBytes is the most that one row of tidings_note holds. A parked record may be larger than the
// packets that a MariaDB server accepts, so a note goes on in further rows, on a shelf of their own.
const partBytes = 1 << 20

func overflow(subscriber string) Shelf { return ShelfOf(subscriber, "\xffoverflow") }

// partsOf returns what the ids of a note's further rows start with. One byte numbers them.
func partsOf(subscriber, id string) Shelf {
	sum := sha256.Sum256([]byte(id))
	return overflow(subscriber) + "\x00" + Shelf(sum[:])
}

// split cuts the long notes into parts, and puts the deletion of their former parts before all else.
func (x *tx) split(ctx context.Context, notes []Filed) ([]Filed, error) {
	if len(notes) == 0 {
		return nil, nil
	}
	var (
		id           []byte
		stale, parts []Filed
	)
	shelf, stored := overflow(x.subscriber), map[Shelf][]Filed{}
	err := Query(ctx, x.conn, "SELECT id FROM tidings_note WHERE id >= ? AND id < ?", []any{[]byte(shelf), []byte(shelf.End())}, []any{&id}, func() {
		owner := Shelf(id[:len(id)-1])
		stored[owner] = append(stored[owner], Filed{ID: string(id)})
	})
	for i, note := range notes {
		if len(stored) > 0 {
			stale = append(stale, stored[partsOf(x.subscriber, note.ID)]...)
		}
		if len(note.Value) > partBytes {
			notes[i].Value = note.Value[:partBytes]
			for n, part := range slices.Collect(slices.Chunk(note.Value[partBytes:], partBytes)) {
				parts = append(parts, Filed{partsOf(x.subscriber, note.ID).ID(string([]byte{byte(n)})), part})
			}
		}
	}
	return slices.Concat(stale, notes, parts), err
}

// whole returns a note whose first row is full. It reads that row again with the others, so that all
// are of one commit, and returns nil if the note has gone since.
func whole(ctx context.Context, conn *sql.Conn, subscriber, id string) ([]byte, error) {
	var row, part, first, rest []byte
	shelf := partsOf(subscriber, id)
	err := Query(ctx, conn, "SELECT id, value FROM tidings_note WHERE id = ? OR id >= ? AND id < ? ORDER BY id",
		[]any{[]byte(id), []byte(shelf), []byte(shelf.End())}, []any{&row, &part}, func() {
			if string(row) == id {
				first = present(part)
			} else {
				rest = append(rest, part...)
			}
		})
	return append(first, rest...), err
}
