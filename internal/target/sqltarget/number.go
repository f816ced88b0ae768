package sqltarget

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
)

// maxExponent is beyond every engine's decimals, and keeps "1e999999999" from filling the memory.
const maxExponent = 200_000

// numeral is a finite number of any size. whole has no leading zeros, so it is empty below one.
type numeral struct {
	negative        bool
	whole, fraction string
}

func parseNumeral(text string) (n numeral, ok bool) {
	if text != "" && (text[0] == '-' || text[0] == '+') {
		n.negative = text[0] == '-'
		text = text[1:]
	}
	exponent := 0
	if e := strings.IndexAny(text, "eE"); e >= 0 {
		var err error
		exponent, err = strconv.Atoi(text[e+1:])
		if err != nil || exponent > maxExponent || exponent < -maxExponent {
			return n, false
		}
		text = text[:e]
	}
	n.whole, n.fraction, _ = strings.Cut(text, ".")
	if n.whole == "" && n.fraction == "" || !digits(n.whole) || !digits(n.fraction) {
		return n, false
	}
	if exponent != 0 {
		all := n.whole + n.fraction
		point := len(n.whole) + exponent
		all = strings.Repeat("0", max(-point, 0)) + all + strings.Repeat("0", max(point-len(all), 0))
		n.whole, n.fraction = all[:max(point, 0)], all[max(point, 0):]
	}
	n.whole = strings.TrimLeft(n.whole, "0")
	return n, true
}

func digits(text string) bool {
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return true
}

// reduced drops trailing zeros and the sign of zero, so that equal numbers have equal numerals.
func (n numeral) reduced() numeral {
	n.fraction = strings.TrimRight(n.fraction, "0")
	n.negative = n.negative && (n.whole != "" || n.fraction != "")
	return n
}

func (n numeral) String() string {
	sign, whole := "", n.whole
	if n.negative {
		sign = "-"
	}
	if whole == "" {
		whole = "0"
	}
	if n.fraction == "" {
		return sign + whole
	}
	return sign + whole + "." + n.fraction
}

// Reduced returns the canonical form of a number, and any other text as it is.
func Reduced(text string) string {
	if n, ok := parseNumeral(text); ok {
		return n.reduced().String()
	}
	return text
}

// SameNumber reports whether two texts are the same number.
func SameNumber(a, b string) bool { return a == b || Reduced(a) == Reduced(b) }

// FitsFloat reports whether a number survives a round trip through a float of this width.
func FitsFloat(text string, bits int) bool {
	f, err := strconv.ParseFloat(text, bits)
	return err == nil && SameNumber(text, strconv.FormatFloat(f, 'g', -1, bits))
}

func (c *Column) number(from wire.Kind, text string) (converted, reason string) {
	switch {
	case from == wire.Bool && text == "true":
		text = "1"
	case from == wire.Bool:
		text = "0"
	case text == "NaN" || text == "Infinity" || text == "-Infinity":
		if !c.SpecialValues || c.Kind != wire.Decimal && c.Kind != wire.Float || c.Digits > 0 && text != "NaN" {
			return "", fmt.Sprintf("%s cannot hold %s", c.Type, text)
		}
		return text, ""
	}
	n, ok := parseNumeral(text)
	if !ok {
		return "", quote(text) + " is not a number"
	}
	reduced := n.reduced()
	switch {
	case c.Kind == wire.Int || c.Kind == wire.BigInt:
		return c.integer(reduced)
	case c.rounds(reduced):
		return "", fmt.Sprintf("%s would round %s", c.Type, quote(text))
	case c.Unsigned && reduced.negative, c.overflows(reduced):
		return "", fmt.Sprintf("%s is out of range for %s", quote(text), c.Type)
	case c.Kind == wire.Decimal:
		return n.String(), ""
	case !FitsFloat(text, c.Bits):
		return "", fmt.Sprintf("%s would round %s", c.Type, quote(text))
	}
	return text, ""
}

// rounds allows for a negative scale, which rounds to tens or hundreds.
func (c *Column) rounds(n numeral) bool {
	if c.Scale >= 0 {
		return len(n.fraction) > c.Scale
	}
	return n.fraction != "" || n.whole != "" && len(n.whole)-len(strings.TrimRight(n.whole, "0")) < -c.Scale
}

func (c *Column) overflows(n numeral) bool {
	return c.Digits > 0 && len(n.whole) > max(c.Digits-c.Scale, 0)
}

func (c *Column) integer(n numeral) (converted, reason string) {
	text := n.String()
	if n.fraction != "" {
		return "", fmt.Sprintf("%s would round %s", c.Type, quote(text))
	}
	var err error
	if c.Unsigned {
		_, err = strconv.ParseUint(text, 10, c.Bits)
	} else {
		_, err = strconv.ParseInt(text, 10, c.Bits)
	}
	if err != nil {
		return "", fmt.Sprintf("%s is out of range for %s", quote(text), c.Type)
	}
	return text, ""
}
