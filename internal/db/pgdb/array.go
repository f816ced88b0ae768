package pgdb

import (
	"encoding/binary"
	"math"

	"github.com/jackc/pgx/v5/pgtype"
)

// StatementRows is how many wide rows go best in one statement's arrays. For many more, the server
// takes fresh memory from the system each time.
const StatementRows = 2000

// AllBinary is the list of formats for parameters that Array has made.
var AllBinary = []int16{pgtype.BinaryFormatCode}

// Array returns a parameter in PostgreSQL's binary form that holds one value of each item, or NULL
// where that is not valid. It allocates once, where the driver's encoder takes five times the data.
func Array[Item any, T string | []byte](element uint32, items []Item, value func(Item) (v T, valid bool)) []byte {
	header := []uint32{1, 0, element, uint32(len(items)), 1} // dimensions, flags, type, length and lower bound
	size := 4 * (len(header) + len(items))
	for _, item := range items {
		v, _ := value(item)
		size += len(v)
	}
	data := make([]byte, 0, size)
	for _, word := range header {
		data = binary.BigEndian.AppendUint32(data, word)
	}
	for _, item := range items {
		if v, valid := value(item); valid {
			data = append(binary.BigEndian.AppendUint32(data, uint32(len(v))), v...)
		} else {
			data = binary.BigEndian.AppendUint32(data, math.MaxUint32)
		}
	}
	return data
}
