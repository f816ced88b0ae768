package sqlite

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// limits returns a column with the limits of its affinity, by SQLite's rules and in their order. A
// declared length or scale is no limit, since SQLite keeps the whole value.
func limits(column wire.Column) *sqltarget.Column {
	c := &sqltarget.Column{Column: column, Bits: 64, Scale: sqltarget.Unlimited}
	declared := strings.ToUpper(c.Type)
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(declared, word) })
	}
	switch {
	case has("INT"):
		c.Kind = wire.BigInt
	case has("CHAR", "CLOB", "TEXT"), declared == "":
		c.Kind = wire.Text
	case declared == wideDecimal:
		c.Kind = wire.Decimal
		c.SpecialValues = true
	case has("BLOB"):
		c.Kind = wire.Bytes
	case has("REAL", "FLOA", "DOUB"):
		c.Kind = wire.Float
		c.SpecialValues = true
		c.Check = checkNaN

	// The rest have NUMERIC affinity, and their names tell what their owner means them to hold.
	case has("BOOL"):
		c.Kind = wire.Bool
	case has("NUM", "DEC", "MONEY"):
		c.Kind = wire.Decimal
		c.Check = checkNumeric
		c.SpecialValues = narrowDecimal.MatchString(declared)
	case has("TIMESTAMPTZ", "WITH TIME ZONE"):
		c.Kind = wire.Instant
		c.Scale = 9
	case has("DATETIME", "TIMESTAMP"):
		c.Kind = wire.Timestamp
		c.Scale = 9
	case has("DATE"):
		c.Kind = wire.Date
	case has("BINARY", "BYTEA"):
		c.Kind = wire.Bytes
	default:
		c.Kind = wire.Text
		c.Check = checkText
	}
	return c
}

func checkNaN(text string) string {
	if text == "NaN" {
		return "SQLite would store NaN as NULL"
	}
	return ""
}

func checkNumeric(text string) string {
	if _, whole := integer(text); whole || text == "NaN" || sqltarget.FitsFloat(text, 64) {
		return ""
	}
	return fmt.Sprintf("NUMERIC affinity would round %.60s; declare the column as TEXT", text)
}

var numberLike = regexp.MustCompile(`^\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*$`)

// checkText refuses text such as "007", which would be stored as a number and read back otherwise.
func checkText(text string) string {
	if n, ok := integer(text); !numberLike.MatchString(text) || ok && strconv.FormatInt(n, 10) == text {
		return ""
	}
	return fmt.Sprintf("NUMERIC affinity would turn %.60q into a number; declare the column as TEXT", text)
}
