package sqltarget

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"slices"

	"github.com/tidings/tidings/internal/db/sqlrows"
)

// partBytes is the most that one row of tidings_note holds. A parked record may be larger than the
// packets that a MariaDB server accepts, so a long entry continues in overflow rows, which have a prefix of their own.
const partBytes = 1 << 20

func overflowPrefix(subscriber string) IDPrefix { return NamespacePrefix(subscriber, "\xffoverflow") }

// partsPrefix returns the id prefix of a ledger entry's overflow rows. One more byte numbers them.
func partsPrefix(subscriber, id string) IDPrefix {
	sum := sha256.Sum256([]byte(id))
	return overflowPrefix(subscriber) + "\x00" + IDPrefix(sum[:])
}

// splitLongEntries splits long entries into parts. The result starts with the deletions of these entries' earlier parts.
func (x *tx) splitLongEntries(ctx context.Context, entries []LedgerRow) ([]LedgerRow, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	var (
		id           []byte
		stale, parts []LedgerRow
	)
	prefix := overflowPrefix(x.subscriber)
	stored := map[IDPrefix][]LedgerRow{}
	const query = "SELECT id FROM tidings_note WHERE id >= ? AND id < ?"
	err := sqlrows.ForEach(ctx, x.conn, query, []any{[]byte(prefix), []byte(prefix.End())}, []any{&id}, func() {
		owner := IDPrefix(id[:len(id)-1])
		stored[owner] = append(stored[owner], LedgerRow{ID: string(id)})
	})
	if err != nil {
		return nil, err
	}
	for i, entry := range entries {
		if len(stored) > 0 {
			stale = append(stale, stored[partsPrefix(x.subscriber, entry.ID)]...)
		}
		if len(entry.Value) > partBytes {
			entries[i].Value = entry.Value[:partBytes]
			for n, part := range slices.Collect(slices.Chunk(entry.Value[partBytes:], partBytes)) {
				parts = append(parts, LedgerRow{ID: partsPrefix(x.subscriber, entry.ID).ID(string([]byte{byte(n)})), Value: part})
			}
		}
	}
	return slices.Concat(stale, entries, parts), nil
}

// readParts returns the value of a ledger entry whose first row is full. It reads that row again with the overflow rows,
// so that all come from one commit, and returns nil if the entry has been deleted meanwhile.
func readParts(ctx context.Context, conn *sql.Conn, subscriber, id string) ([]byte, error) {
	var row, part, first, rest []byte
	prefix := partsPrefix(subscriber, id)
	err := sqlrows.ForEach(ctx, conn, "SELECT id, value FROM tidings_note WHERE id = ? OR id >= ? AND id < ? ORDER BY id",
		[]any{[]byte(id), []byte(prefix), []byte(prefix.End())}, []any{&row, &part}, func() {
			if string(row) == id {
				first = nonNil(part)
			} else {
				rest = append(rest, part...)
			}
		})
	return append(first, rest...), err
}
