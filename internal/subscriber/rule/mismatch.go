package rule

import (
	"fmt"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// Mismatch is a plain copy into a column that cannot hold every value of its source. It does not stop
// a rule from running: a record whose value does not fit is parked.
type Mismatch struct {
	Text         string // with the remedy
	Setting      string // as in Problem
	Incompatible bool   // the column is for another kind of value, not merely a smaller one
}

// mismatches compares the type of each plain copy with that of its column.
func (c *compiler) mismatches(outputs []output) (found []Mismatch) {
	for _, o := range outputs {
		into := c.column(o.Name)
		if o.formula.Copy < 0 || into.Type == "" || into.Type == o.Type && c.table.Engine == c.schema.Engine {
			continue
		}
		from := c.schema.Columns[o.formula.Copy]
		subject := fmt.Sprintf("rule for %s into %s: column %s", c.def.Entity, TableName(c.def), o.Name)
		switch {
		case incompatible(from.Kind, into.Kind):
			found = append(found, Mismatch{Setting: c.settingOf(liveLabel, o.Name), Incompatible: true, Text: fmt.Sprintf(
				"%s: %s does not go into %s; change the column's type, or %s", subject, from.Type, into.Type, conversion(from, into))})
		case c.narrower(from, into):
			found = append(found, Mismatch{Setting: c.settingOf(liveLabel, o.Name), Text: fmt.Sprintf(
				"%s: %s may not fit %s, and a record that does not is parked; widen the column if that can happen",
				subject, from.Type, into.Type)})
		}
	}
	return found
}

func incompatible(from, into wire.Kind) bool {
	switch from {
	case wire.Text:
		return isNumber(into) && into != wire.Bool
	case wire.UUID, wire.Array:
		return isNumber(into) || isTime(into)
	case wire.Time:
		return into == wire.UUID || isTime(into) && into != wire.Time
	case wire.Date, wire.Timestamp, wire.Instant:
		return into == wire.UUID || into == wire.Time
	}
	return isNumber(from) && (into == wire.UUID || into == wire.Array)
}

func conversion(from, into wire.Column) string {
	cast := map[wire.Kind]string{wire.Int: "int", wire.BigInt: "int", wire.Decimal: "decimal", wire.Float: "float"}[into.Kind]
	if from.Kind != wire.Text || cast == "" {
		return `convert the value under "columns"`
	}
	return fmt.Sprintf(`write %s(%s) under "columns" if every value is a number`, cast, from.Name)
}

// narrower reports whether the types alone show that a column would refuse some ordinary value.
func (c *compiler) narrower(from, into wire.Column) bool {
	if c.table.Engine == "sqlite" { // it enforces no length or scale
		return narrowerInSQLite(from, into)
	}
	switch into.Kind {
	case wire.Bool, wire.UUID, wire.Date, wire.Array:
		return from.Kind != into.Kind && from.Type != "tinyint(1)" && from.Type != "bit(1)" && from.Type != "binary(16)"
	case wire.Int, wire.BigInt:
		fromBits, fromSigned := integerBits(from)
		intoBits, intoSigned := target.IntegerBits(into)
		return from.Kind != wire.Bool && (fromBits == 0 || fromBits > intoBits || fromSigned && !intoSigned)
	case wire.Decimal:
		fromWhole, fromFraction, fromBounded := decimalDigits(from)
		whole, fraction, bounded := target.DecimalDigits(into)
		return bounded && (!fromBounded || fromWhole > whole || fromFraction > fraction)
	case wire.Float:
		return floatDigits(from) > floatDigits(into)
	case wire.Time, wire.Timestamp, wire.Instant:
		pastADay := from.Kind == wire.Time && c.schema.Engine == "mysql" && c.table.Engine == "postgres"
		past2038 := into.Kind == wire.Instant && c.table.Engine == "mysql" && (c.schema.Engine != "mysql" || from.Kind != wire.Instant)
		return !isTime(from.Kind) || pastADay || past2038 || secondDecimals(c.schema.Engine, from) > secondDecimals(c.table.Engine, into)
	case wire.Text:
		limit := target.Length(into)
		return from.Kind == wire.Bytes || from.Kind == wire.Text && limit > 0 && (target.Length(from) == 0 || target.Length(from) > limit)
	}
	return false
}

func narrowerInSQLite(from, into wire.Column) bool {
	switch into.Kind {
	case wire.BigInt:
		bits, _ := integerBits(from)
		return from.Kind != wire.Bool && (bits == 0 || bits > 63)
	case wire.Decimal, wire.Float:
		bits, _ := target.IntegerBits(from)
		exact := into.Kind == wire.Decimal && bits > 0 && bits <= 63 || strings.Contains(strings.ToUpper(into.Type), "BLOB")
		return !exact && from.Kind != wire.Float && floatDigits(from) > doubleDigits
	}
	return false
}

// integerBits is target.IntegerBits, extended to decimals without a fraction.
func integerBits(c wire.Column) (bits int, signed bool) {
	whole, fraction, bounded := target.DecimalDigits(c)
	if bounded && fraction == 0 {
		return (whole*10 + 2) / 3, true
	}
	return target.IntegerBits(c)
}

// decimalDigits is target.DecimalDigits, extended to integers and booleans.
func decimalDigits(c wire.Column) (whole, fraction int, bounded bool) {
	bits, _ := target.IntegerBits(c)
	if bits > 0 || c.Kind == wire.Bool {
		return bits*3/10 + 1, 0, true
	}
	return target.DecimalDigits(c)
}

// The decimal digits that always survive in a float of 32 and of 64 bits.
const singleDigits, doubleDigits = 6, 15

// floatDigits returns how many digits a float needs to hold a column's values, or more than any has.
func floatDigits(c wire.Column) int {
	whole, fraction, bounded := decimalDigits(c)
	switch base := target.BaseType(c.Type); {
	case bounded:
		return whole + fraction
	case c.Kind != wire.Float:
		return doubleDigits + 1
	case base == "real", base == "float":
		return singleDigits
	}
	return doubleDigits
}

func secondDecimals(engine string, c wire.Column) int {
	decimals, _, sized := target.Sizes(c.Type)
	if !sized && engine == "postgres" && c.Kind != wire.Date {
		return 6
	}
	return decimals
}
