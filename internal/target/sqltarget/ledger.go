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

// IDPrefix starts the id of every entry in one namespace of one subscriber; the entry's key follows. An
// index on that one short column is cheap to search, and leaves a planner no choice.
type IDPrefix string

// NamespacePrefix returns 12 bytes of a hash, which is enough that two namespaces never collide.
func NamespacePrefix(subscriber, namespace string) IDPrefix {
	sum := sha256.Sum256([]byte(subscriber + "\x00" + namespace))
	return IDPrefix(sum[:12])
}

// ID returns the id of the entry with this key.
func (s IDPrefix) ID(key string) string { return string(s) + key }

// End sorts after every id with this prefix, because UTF-8 has no byte 0xFF.
func (s IDPrefix) End() string { return string(s) + "\xff" }

// Page splits the result of a query for limit+1 entries. The extra entry's key is the next page's cursor.
func Page(entries []target.LedgerEntry, limit int) (page []target.LedgerEntry, next string) {
	if len(entries) > limit {
		return entries[:limit], entries[limit].Key
	}
	return entries, ""
}

// LedgerRow is a row of the ledger's entry table. A nil Value deletes the row.
type LedgerRow struct {
	ID    string
	Value []byte
}

// LedgerRows returns the entries in the order of the index. Of several with one key, the last counts.
func LedgerRows(subscriber string, entries []target.LedgerEntry) []LedgerRow {
	type numbered struct {
		id string
		n  int
	}
	ids := make([]numbered, len(entries))
	prefixes := map[string]IDPrefix{}
	for i, entry := range entries {
		prefix, known := prefixes[entry.Namespace]
		if !known {
			prefix = NamespacePrefix(subscriber, entry.Namespace)
			prefixes[entry.Namespace] = prefix
		}
		ids[i] = numbered{id: prefix.ID(entry.Key), n: i}
	}
	slices.SortFunc(ids, func(a, b numbered) int {
		if order := strings.Compare(a.id, b.id); order != 0 {
			return order
		}
		return a.n - b.n
	})
	entryRows := make([]LedgerRow, 0, len(ids))
	for i, id := range ids {
		if i+1 == len(ids) || ids[i+1].id != id.id {
			entryRows = append(entryRows, LedgerRow{ID: id.id, Value: entries[id.n].Value})
		}
	}
	return entryRows
}
