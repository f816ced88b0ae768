package writer

import (
	"encoding/binary"
	"errors"

	"github.com/tidings/tidings/client/wire"
)

// recordState is the ledger's entry for one record. It has the version last applied, whether the record is
// removed (a tombstone), and the rows that it owns, because a removal carries no data to find them by.
type recordState struct {
	generation int
	version    int64
	removed    bool
	parkedIn   parkedList
	scope      wire.Scope
	ownedRows  []rowRef
}

// rowRef identifies a target row that a record has produced.
type rowRef struct {
	table uint32 // table.id
	key   string // from wire.Key.String; empty if it equals the record's key
}

// recordNamespace names the ledger namespace with the states of an entity's records.
func recordNamespace(entity string) string { return "v:" + asciiName(entity) }

// supersededBy is the version guard: it reports whether n may replace m. An equal state may, so that a repair
// can rewrite rows. If one version of a record arrives in several scopes, the greatest scope wins, so the
// result does not depend on the order of arrival.
func (m recordState) supersededBy(n recordState) bool {
	switch {
	case m.generation != n.generation:
		return n.generation > m.generation
	case m.version != n.version:
		return n.version > m.version
	case m.removed || n.removed:
		return m.removed
	}
	return n.scope >= m.scope
}

// encode returns the stored form: flags, generation, version and scope, then a table and a key for each owned row.
func (m recordState) encode() []byte {
	flags := byte(m.parkedIn) << 1
	if m.removed {
		flags |= 1
	}
	b := append(make([]byte, 0, 16+len(m.scope)), flags)
	b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(m.generation)), uint64(m.version))
	b = appendText(b, string(m.scope))
	for _, o := range m.ownedRows {
		b = appendText(binary.AppendUvarint(b, uint64(o.table)), o.key)
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

var errDamaged = errors.New("the target's ledger is damaged; restore the target, or rename the subscriber to load afresh")

// decodeRecordState reverses encode. For a missing entry it returns the zero state, which anything supersedes.
func decodeRecordState(b []byte) (m recordState, err error) {
	if len(b) == 0 {
		return m, nil
	}
	number := func() uint64 {
		n, size := binary.Uvarint(b)
		if size <= 0 {
			err = errDamaged
			size = len(b)
		}
		b = b[size:]
		return n
	}
	text := func() string {
		size := number()
		if size > uint64(len(b)) {
			err = errDamaged
			size = uint64(len(b))
		}
		s := string(b[:size])
		b = b[size:]
		return s
	}
	flags := number()
	m.removed = flags&1 != 0
	m.parkedIn = parkedList(flags >> 1)
	m.generation = int(number())
	m.version = int64(number())
	m.scope = wire.Scope(text())
	for len(b) > 0 {
		table := uint32(number())
		m.ownedRows = append(m.ownedRows, rowRef{table: table, key: text()})
	}
	if m.parkedIn > refusedList {
		err = errDamaged
	}
	return m, err
}
