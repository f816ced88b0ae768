package writer

import (
	"encoding/binary"
	"errors"

	"github.com/tidings/tidings/client/wire"
)

// mark is the ledger's note on one record: the version guard, the tombstone, and the rows that the
// record owns, since a removal carries no data to find them by.
type mark struct {
	generation int
	version    int64
	removed    bool
	parkedIn   book
	scope      wire.Scope
	outputs    []output
}

// output is a row that a record has produced.
type output struct {
	table uint32
	key   string // as wire.Key spells it; empty when it is the record's own
}

func markBook(entity string) string { return "v:" + asciiName(entity) }

// supersededBy is the version guard. It lets an equal state through, so that a repair can rewrite.
// Of a record's rows in several scopes the greatest scope wins, whatever their order of arrival.
func (m mark) supersededBy(n mark) bool {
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

func (m mark) encode() []byte {
	flags := byte(m.parkedIn) << 1
	if m.removed {
		flags |= 1
	}
	b := append(make([]byte, 0, 16+len(m.scope)), flags)
	b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(m.generation)), uint64(m.version))
	b = appendText(b, string(m.scope))
	for _, o := range m.outputs {
		b = appendText(binary.AppendUvarint(b, uint64(o.table)), o.key)
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

var errDamaged = errors.New("the target's ledger is damaged; restore the target, or rename the subscriber to load afresh")

// decodeMark returns the zero mark, which anything supersedes, for no note.
func decodeMark(b []byte) (m mark, err error) {
	if len(b) == 0 {
		return m, nil
	}
	number := func() uint64 {
		n, size := binary.Uvarint(b)
		if size <= 0 {
			err, size = errDamaged, len(b)
		}
		b = b[size:]
		return n
	}
	text := func() string {
		size := number()
		if size > uint64(len(b)) {
			err, size = errDamaged, uint64(len(b))
		}
		s := string(b[:size])
		b = b[size:]
		return s
	}
	flags := number()
	m = mark{removed: flags&1 != 0, parkedIn: book(flags >> 1), generation: int(number()), version: int64(number()), scope: wire.Scope(text())}
	for len(b) > 0 {
		m.outputs = append(m.outputs, output{uint32(number()), text()})
	}
	if m.parkedIn > refusedBook {
		err = errDamaged
	}
	return m, err
}
