package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
)

// The record table holds data either as JSON or in a compact form, which leaves out the column names that the record's
// shape has. The compact form is the byte compactMark and then, for each column, a header and the text of its value.
// A header is a varint: the length of the text, two bits for its alphabet, and one that says that it had quotes around it.
// The header 0 stands for null. General compression gains little on one short record, and costs several times as much.
const (
	compactMark   = 0 // no JSON starts with it
	quotedBit     = 1
	alphabetShift = 1
	alphabetMask  = 3
	lengthShift   = 3
)

// alphabets are those whose texts take half a byte for each character. The first stands for any text, which is kept as it is.
var alphabets = [...]string{"", "0123456789-.:TZ ", "0123456789abcdef"}

// notInAlphabet is the code of a character that an alphabet lacks.
const notInAlphabet = 0xff

// alphabetCodes has each character's index in each alphabet.
var alphabetCodes = func() (codes [len(alphabets)][256]byte) {
	for a, alphabet := range alphabets {
		for c := range codes[a] {
			codes[a][c] = notInAlphabet
		}
		for i := range len(alphabet) {
			codes[a][alphabet[i]] = byte(i)
		}
	}
	return codes
}()

var errDamagedRecord = errors.New("a record's data does not match its shape; restore the store from a backup")

// layout is the text that comes before each value in the data of one shape, such as `{"id":` and `,"name":`.
type layout [][]byte

func newLayout(columns []wire.Column) layout {
	l := make(layout, len(columns))
	opening := byte('{')
	for i, c := range columns {
		quoted, _ := jsontext.AppendQuote([]byte{opening}, c.Name) // it has been JSON before
		l[i] = append(quoted, ':')
		opening = ','
	}
	return l
}

// appendCompact appends data in the compact form, or as it is if it does not have this layout.
//
// A value ends where the next column's name is first found. That may be too early, inside a nested object. Nothing is
// lost even then, as expand puts the same name back in the same place.
func (l layout) appendCompact(dst, data []byte) []byte {
	if len(l) == 0 || !bytes.HasPrefix(data, l[0]) || !bytes.HasSuffix(data, []byte("}")) {
		return append(dst, data...)
	}
	start := len(dst)
	dst = append(dst, compactMark)
	rest := data[len(l[0]) : len(data)-1]
	for _, name := range l[1:] {
		value, after, found := bytes.Cut(rest, name)
		if !found {
			return append(dst[:start], data...)
		}
		dst = appendValue(dst, value)
		rest = after
	}
	return appendValue(dst, rest)
}

func appendValue(dst, text []byte) []byte {
	if string(text) == "null" {
		return append(dst, 0)
	}
	var header uint64
	if len(text) >= 2 && text[0] == '"' && text[len(text)-1] == '"' {
		header = quotedBit
		text = text[1 : len(text)-1]
	}
	header |= uint64(len(text)) << lengthShift
	for a := 1; a < len(alphabets); a++ {
		packed, fits := appendNibbles(binary.AppendUvarint(dst, header|uint64(a)<<alphabetShift), text, &alphabetCodes[a])
		if fits {
			return packed
		}
	}
	return append(binary.AppendUvarint(dst, header), text...)
}

func appendNibbles(dst, text []byte, codes *[256]byte) (packed []byte, fits bool) {
	for i := 0; i < len(text); i += 2 {
		high := codes[text[i]]
		low := codes[text[min(i+1, len(text)-1)]]
		if high|low == notInAlphabet {
			return nil, false
		}
		dst = append(dst, high<<4|low)
	}
	return dst, true
}

func isCompact(stored []byte) bool { return len(stored) > 0 && stored[0] == compactMark }

// expand returns the JSON of data that is in the compact form.
func (l layout) expand(stored []byte) ([]byte, error) {
	size := 2 * len(stored)
	for _, name := range l {
		size += len(name) + len(`""`)
	}
	data := make([]byte, 0, size)
	rest := stored[1:]
	for _, name := range l {
		var ok bool
		data, rest, ok = expandValue(append(data, name...), rest)
		if !ok {
			return nil, errDamagedRecord
		}
	}
	if len(rest) > 0 {
		return nil, errDamagedRecord
	}
	return append(data, '}'), nil
}

// expandValue appends the first of the stored values to dst.
func expandValue(dst, stored []byte) (longer, rest []byte, ok bool) {
	header, n := binary.Uvarint(stored)
	if n <= 0 {
		return nil, nil, false
	}
	stored = stored[n:]
	if header == 0 {
		return append(dst, "null"...), stored, true
	}
	a := int(header >> alphabetShift & alphabetMask)
	length := header >> lengthShift
	size := length
	if a > 0 {
		size = (length + 1) / 2
	}
	if a >= len(alphabets) || size > uint64(len(stored)) {
		return nil, nil, false
	}
	quote := ""
	if header&quotedBit != 0 {
		quote = `"`
	}
	dst = append(dst, quote...)
	if a == 0 {
		dst = append(dst, stored[:size]...)
	} else {
		dst = appendFromNibbles(dst, stored[:size], alphabets[a], int(length))
	}
	return append(dst, quote...), stored[size:], true
}

func appendFromNibbles(dst, packed []byte, alphabet string, length int) []byte {
	end := len(dst) + length
	dst = slices.Grow(dst, 2*len(packed))
	for _, pair := range packed {
		dst = append(dst, alphabet[pair>>4], alphabet[pair&0xf])
	}
	return dst[:end]
}
