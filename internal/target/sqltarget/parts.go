package sqltarget

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"slices"
)

// partBytes is the most that one row of tidings_note holds. A parked record may be larger than the
// packets that a MariaDB server accepts, so a long note continues in overflow rows, which have a prefix of their own.
const partBytes = 1 << 20

func overflowPrefix(subscriber string) IDPrefix { return NamespacePrefix(subscriber, "\xffoverflow") }

// partsPrefix returns the id prefix of a note's overflow rows. One more byte numbers them.
func partsPrefix(subscriber, id string) IDPrefix {
	sum := sha256.Sum256([]byte(id))
	return overflowPrefix(subscriber) + "\x00" + IDPrefix(sum[:])
}

// splitLongNotes splits long notes into parts. The result starts with the deletions of these notes' earlier parts.
func (x *tx) splitLongNotes(ctx context.Context, notes []NoteRow) ([]NoteRow, error) {
	if len(notes) == 0 {
		return nil, nil
	}
	var (
		id           []byte
		stale, parts []NoteRow
	)
	prefix := overflowPrefix(x.subscriber)
	stored := map[IDPrefix][]NoteRow{}
	const query = "SELECT id FROM tidings_note WHERE id >= ? AND id < ?"
	err := Query(ctx, x.conn, query, []any{[]byte(prefix), []byte(prefix.End())}, []any{&id}, func() {
		owner := IDPrefix(id[:len(id)-1])
		stored[owner] = append(stored[owner], NoteRow{ID: string(id)})
	})
	if err != nil {
		return nil, err
	}
	for i, note := range notes {
		if len(stored) > 0 {
			stale = append(stale, stored[partsPrefix(x.subscriber, note.ID)]...)
		}
		if len(note.Value) > partBytes {
			notes[i].Value = note.Value[:partBytes]
			for n, part := range slices.Collect(slices.Chunk(note.Value[partBytes:], partBytes)) {
				parts = append(parts, NoteRow{ID: partsPrefix(x.subscriber, note.ID).ID(string([]byte{byte(n)})), Value: part})
			}
		}
	}
	return slices.Concat(stale, notes, parts), nil
}

// readParts returns the value of a note whose first row is full. It reads that row again with the overflow rows,
// so that all come from one commit, and returns nil if the note has been deleted meanwhile.
func readParts(ctx context.Context, conn *sql.Conn, subscriber, id string) ([]byte, error) {
	var row, part, first, rest []byte
	prefix := partsPrefix(subscriber, id)
	err := Query(ctx, conn, "SELECT id, value FROM tidings_note WHERE id = ? OR id >= ? AND id < ? ORDER BY id",
		[]any{[]byte(id), []byte(prefix), []byte(prefix.End())}, []any{&row, &part}, func() {
			if string(row) == id {
				first = nonNil(part)
			} else {
				rest = append(rest, part...)
			}
		})
	return append(first, rest...), err
}
