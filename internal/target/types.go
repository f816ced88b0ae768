package target

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
)

// Retyper is an optional ability of a Target, to which an earlier version gave column types that compare wrongly.
type Retyper interface {
	// Retype gives such columns the types that Install would give these tables now. It keeps every row,
	// and leaves alone a table that Install did not create. Values may be right only once they are written again.
	Retype(ctx context.Context, tables []Table) error
}

var typeSizes = regexp.MustCompile(`^[A-Za-z ]+\((\d+)(?:,(-?\d+))?\)`)

// Sizes returns the numbers in a type such as varchar(20) or numeric(5,2), and whether it has any.
func Sizes(typ string) (size, scale int, sized bool) {
	m := typeSizes.FindStringSubmatch(typ)
	if m == nil {
		return 0, 0, false
	}
	size, _ = strconv.Atoi(m[1])
	scale, _ = strconv.Atoi(m[2])
	return size, scale, true
}

// BaseType returns a type's first word: "int" of "int(10) unsigned".
func BaseType(typ string) string {
	if end := strings.IndexAny(typ, "( "); end >= 0 {
		return typ[:end]
	}
	return typ
}

// Length returns the n of a column of char(n) or varchar(n), in either engine's spelling, and 0 for any other.
func Length(c wire.Column) int {
	switch BaseType(c.Type) {
	case "char", "varchar", "character":
		if c.Kind == wire.Text {
			length, _, _ := Sizes(c.Type)
			return length
		}
	}
	return 0
}

// DecimalDigits returns the most digits that a decimal or money column has before and after the point.
// bounded is false for a decimal without a precision, and for any other column.
func DecimalDigits(c wire.Column) (whole, fraction int, bounded bool) {
	if IsMoney(c) {
		return 17, 2, true
	}
	precision, scale, sized := Sizes(c.Type)
	if !sized || c.Kind != wire.Decimal {
		return 0, 0, false
	}
	return max(precision-scale, 0), max(scale, 0), true
}

// IsMoney reports whether a column is PostgreSQL's money, whose values read as "-$1,234.50".
func IsMoney(c wire.Column) bool { return c.Kind == wire.Other && c.Type == "money" }

var integerBits = map[string]int{
	"tinyint": 8, "smallint": 16, "year": 16, "mediumint": 24, "int": 32, "integer": 32, "bigint": 64,
}

// IntegerBits returns the bits that an integer column's greatest value needs, and whether the column holds negative values.
// The bits are 0 if the type is unknown.
func IntegerBits(c wire.Column) (bits int, signed bool) {
	base := BaseType(c.Type)
	switch {
	case c.Kind != wire.Int && c.Kind != wire.BigInt:
		return 0, false
	case base == "bit":
		bits, _, _ = Sizes(c.Type)
		return bits, false
	case integerBits[base] == 0:
		return 0, false
	case strings.Contains(c.Type, "unsigned"):
		return integerBits[base], false
	}
	return integerBits[base] - 1, true
}
