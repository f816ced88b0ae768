package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// floatDigits is how many decimal digits always survive in a float.
const floatDigits = 15

// wideDecimal is the type for numbers that may have more digits. The word BLOB turns affinity off, so that the column holds
// a number where that is exact, and its text otherwise.
const wideDecimal = "DECIMAL BLOB"

// narrowDecimal matches the type for the other decimals. Like PostgreSQL's numeric(p,s), it holds NaN too.
var narrowDecimal = regexp.MustCompile(`^DECIMAL\(\d+,\d+\)$`)

// staysText reports whether a decimal column stores a value as text, given that it is no 64-bit integer.
func staysText(c *sqltarget.Column, text string) bool {
	if !strings.EqualFold(c.Type, wideDecimal) {
		return text == "NaN"
	}
	whole, _, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	return text == "NaN" || whole == "Infinity" || len(whole) > floatDigits || !sqltarget.FitsFloat(text, 64)
}

// losslessTypes has only the kinds that are not kept as their wire text.
var losslessTypes = map[wire.Kind]string{
	wire.Bool: "BOOLEAN", wire.Int: "INTEGER", wire.BigInt: "INTEGER", wire.Float: "REAL", wire.Bytes: "BLOB",
}

func typeFor(c wire.Column) string {
	whole, fraction, bounded := target.DecimalDigits(c)
	bits, _ := target.IntegerBits(c)
	switch {
	case bounded && whole+fraction <= floatDigits:
		return fmt.Sprintf("DECIMAL(%d,%d)", whole+fraction, fraction)
	case bounded, c.Kind == wire.Decimal, bits > 63:
		return wideDecimal
	case losslessTypes[c.Kind] != "":
		return losslessTypes[c.Kind]
	}
	return "TEXT"
}

// columnLine marks the column unless the identity is empty.
func columnLine(c wire.Column, identity string) string {
	if identity == "" {
		return quote(c.Name) + " " + typeFor(c)
	}
	return quote(c.Name) + " " + markComment(identity) + typeFor(c)
}

func (*dialect) Create(_ context.Context, _ *sql.Conn, table target.Table) (string, error) {
	name, err := parseName(table.Name)
	if err != nil {
		return "", err
	}
	var lines []string
	for _, c := range table.Columns {
		line := columnLine(c, c.Identity())
		if slices.Contains(table.Key, c.Name) || slices.Contains(table.Required, c.Name) {
			line += " NOT NULL"
		}
		lines = append(lines, line)
	}
	return "CREATE TABLE IF NOT EXISTS " + quote(name) + sqltarget.Definition(lines, table, quote), nil
}
