package postgres

import (
	"encoding/binary"
	"math"

	"github.com/jackc/pgx/v5/pgtype"
)

var allBinary = []int16{pgtype.BinaryFormatCode}

// array is a parameter in PostgreSQL's binary form, which carries a column of values with no
// quoting on either side.
type array struct {
	data  []byte
	count uint32
}

// newArray writes the header: dimensions, flags, element type, length and lower bound.
func newArray(element uint32) *array {
	a := new(array)
	for _, word := range []uint32{1, 0, element, 0, 1} {
		a.data = binary.BigEndian.AppendUint32(a.data, word)
	}
	return a
}

func add[T string | []byte](a *array, value T) {
	a.data = append(binary.BigEndian.AppendUint32(a.data, uint32(len(value))), value...)
	a.count++
}

func (a *array) addNull() {
	a.data = binary.BigEndian.AppendUint32(a.data, math.MaxUint32)
	a.count++
}

func (a *array) bytes() []byte {
	binary.BigEndian.PutUint32(a.data[12:], a.count)
	return a.data
}

func encode(arrays []*array) [][]byte {
	params := make([][]byte, len(arrays))
	for i, a := range arrays {
		params[i] = a.bytes()
	}
	return params
}
