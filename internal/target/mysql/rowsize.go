package mysql

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/target"
)

// The server's limits in bytes. The last two leave room for a row's header.
const (
	keyBytes  = 3072  // of an index
	rowBytes  = 65000 // of a row, without its TEXT and BLOB values
	pageBytes = 7900  // of the part of a row that stays in an InnoDB page of 16 KiB
)

const (
	unbounded    = math.MaxInt32
	inlineBytes  = 255 // InnoDB never moves a column of at most this size off the page
	pointerBytes = 41  // what a longer one may leave there
)

// columnTypes returns each column's type, such that the table's keys and rows are within the server's limits.
// A table can outgrow them although its source did not, since its characters take four bytes each.
func columnTypes(table target.Table) map[string]string {
	types := map[string]string{}
	for _, c := range table.Columns {
		types[c.Name] = typeFor(table.Engine, c)
	}
	keys := append([][]string{table.Key}, table.Unique...)
	for _, key := range keys {
		fitKey(types, key)
	}
	keyed := slices.Concat(keys...)
	var others []string
	for _, c := range table.Columns {
		if !slices.Contains(keyed, c.Name) {
			others = append(others, c.Name)
		}
	}
	fitRow(types, others, rowBytes, bytesInRow)
	fitRow(types, others, pageBytes, bytesInPage)
	return types
}

// fitKey shortens the columns that are too wide for an index. They share the room that the others leave.
func fitKey(types map[string]string, key []string) {
	room := keyBytes
	for i, name := range byWidth(types, key, maxBytes) {
		types[name] = shortened(types[name], room/(len(key)-i))
		room -= maxBytes(types[name])
	}
}

// shortened returns a type whose values take at most so many bytes.
func shortened(typ string, bytes int) string {
	switch {
	case maxBytes(typ) <= bytes:
		return typ
	case isBinary(typ):
		return fmt.Sprintf("varbinary(%d)", bytes)
	}
	return fmt.Sprintf("varchar(%d)", bytes/4)
}

// fitRow turns the widest of some columns into TEXT or BLOB, until all columns together are within a limit.
func fitRow(types map[string]string, columns []string, limit int, size func(typ string) int) {
	total := len(types) / 8 // a bit for each NULL
	for _, typ := range types {
		total += size(typ)
	}
	for _, name := range slices.Backward(byWidth(types, columns, size)) {
		long := longType(types[name])
		saved := size(types[name]) - size(long)
		if total > limit && saved > 0 {
			types[name] = long
			total -= saved
		}
	}
}

// byWidth returns the columns with the narrowest first.
func byWidth(types map[string]string, columns []string, size func(typ string) int) []string {
	return slices.SortedStableFunc(slices.Values(columns), func(a, b string) int { return size(types[a]) - size(types[b]) })
}

// longType returns the TEXT or BLOB type that holds every value of a string type. Any other type stays as it is.
func longType(typ string) string {
	base := target.BaseType(typ)
	switch {
	case strings.HasSuffix(base, "binary"):
		return "blob"
	case !strings.HasSuffix(base, "char"):
		return typ
	case maxBytes(typ) < 1<<16:
		return "text"
	}
	return "longtext"
}

func isBinary(typ string) bool {
	return strings.Contains(typ, "binary") || strings.HasSuffix(typ, "blob")
}

// maxBytes returns an upper bound of a value's size.
func maxBytes(typ string) int {
	size, _, _ := target.Sizes(typ)
	switch base := target.BaseType(typ); {
	case strings.HasSuffix(base, "char"):
		return 4 * size
	case strings.HasSuffix(base, "binary"):
		return size
	case strings.HasSuffix(base, "text"), strings.HasSuffix(base, "blob"), base == "json":
		return unbounded
	case base == "decimal":
		return size/2 + 2
	case base == "boolean":
		return 1
	case intBits[base] > 0:
		return intBits[base] / 8
	}
	return 8
}

func bytesInRow(typ string) int {
	if maxBytes(typ) == unbounded {
		return 12
	}
	return maxBytes(typ) + 2
}

func bytesInPage(typ string) int {
	if maxBytes(typ) > inlineBytes {
		return pointerBytes
	}
	return maxBytes(typ) + 1
}
