package formula

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/tidings/tidings/client/wire"
)

const (
	maxDigits      = 2000 // on either side of the point; "1e999999999" would fill the memory
	quotientDigits = 20   // significant digits and places, at least, of a quotient that never ends
)

var (
	errNotNumber      = errors.New("the value is not a finite number; wrap the expression in try() to get NULL instead")
	errDigits         = fmt.Errorf("the number has more than %d digits; round it, or copy the column unchanged", maxDigits)
	errDivisionByZero = errors.New("division by zero; divide by nullIf(x, 0) to get NULL instead")
	errNotWhole       = errors.New("the number is not whole, or exceeds 64 bits; use round(), floor() or decimal()")
)

func parseNumber(text string) (decimal.Decimal, error) {
	if len(text) > 2*maxDigits+2 {
		return decimal.Zero, errDigits
	}
	d, err := decimal.NewFromString(text)
	switch {
	case err != nil || strings.Contains(text, ".-") || strings.Contains(text, ".+"):
		return d, errNotNumber
	case d.Exponent() > maxDigits || d.Exponent() < -maxDigits:
		return d, errDigits
	}
	return d, nil
}

// formatNumber keeps trailing zeros, as SQL does: 1.10 + 1 is 2.10.
func formatNumber(d decimal.Decimal) string { return d.StringFixed(max(0, -d.Exponent())) }

func numberLiteral(text string) (term, error) {
	text = strings.ReplaceAll(text, "_", "")
	if len(text) > 1 && text[0] == '0' && '0' <= text[1] && text[1] <= '9' {
		return term{}, errors.New(`has a number that would lose its leading zero; drop the zero, or write a code as text, as in '"07"'`)
	}
	if len(text) > 2 && strings.ContainsAny(text[1:2], "xXoObB") {
		if n, ok := new(big.Int).SetString(text, 0); ok {
			text = n.String()
		}
	}
	d, err := parseNumber(text)
	if err != nil {
		return term{}, fmt.Errorf("has a malformed number, or one of more than %d digits; write it as 12.5", maxDigits)
	}
	kind, text := wire.Decimal, formatNumber(d)
	if _, err := strconv.ParseInt(text, 10, 32); err == nil {
		kind = wire.Int
	} else if _, err := strconv.ParseInt(text, 10, 64); err == nil {
		kind = wire.BigInt
	}
	return constant(valueType{kind: kind}, valid(text)), nil
}

// nonFiniteRank orders the infinities and NaN as PostgreSQL does. A finite number has rank 0.
var nonFiniteRank = map[string]int{"-Infinity": -1, "Infinity": 1, "NaN": 2}

func compareNumbers(a, b string) (int, error) {
	if x, y, ok := smallPair(a, b); ok {
		return cmp.Compare(x, y), nil
	}
	if nonFiniteRank[a] != 0 || nonFiniteRank[b] != 0 {
		return cmp.Compare(nonFiniteRank[a], nonFiniteRank[b]), nil
	}
	x, errX := parseNumber(a)
	y, errY := parseNumber(b)
	if err := cmp.Or(errX, errY); err != nil {
		return 0, err
	}
	return x.Cmp(y), nil
}

// smallPair reads two whole numbers whose sum and product fit 64 bits.
func smallPair(a, b string) (x, y int64, ok bool) {
	if len(a) > 9 || len(b) > 9 || strings.Contains(a, ".") || strings.Contains(b, ".") {
		return 0, 0, false
	}
	x, errX := strconv.ParseInt(a, 10, 64)
	y, errY := strconv.ParseInt(b, 10, 64)
	return x, y, errX == nil && errY == nil
}

type operation = func(x, y decimal.Decimal) (decimal.Decimal, error)

var operations = map[string]operation{
	"+": func(x, y decimal.Decimal) (decimal.Decimal, error) { return x.Add(y), nil },
	"-": func(x, y decimal.Decimal) (decimal.Decimal, error) { return x.Sub(y), nil },
	"*": func(x, y decimal.Decimal) (decimal.Decimal, error) { return x.Mul(y), nil },
	"/": divide, "%": remainder, "**": power, "^": power,
}

// arithmetic gives a decimal, which cannot overflow, unless the operands are sure to give a bigint.
func arithmetic(operator string, a, b term) (term, error) {
	f := function{params: kinds{wire.Decimal, wire.Decimal}, returns: wire.Decimal, run: binaryNumber(operations[operator])}
	whole := func(t term) bool { return t.kind == wire.Int || t.kind == wire.BigInt }
	cannotOverflow := a.kind == wire.Int && b.kind == wire.Int && (operator == "+" || operator == "-" || operator == "*")
	if cannotOverflow || (operator == "%" && whole(a) && whole(b)) {
		f.returns = wire.BigInt
	}
	return f.apply([]term{a, b})
}

func binaryNumber(operate operation) body {
	return func(a []string) (string, error) {
		x, errX := parseNumber(a[0])
		y, errY := parseNumber(a[1])
		if err := cmp.Or(errX, errY); err != nil {
			return "", err
		}
		result, err := operate(x, y)
		return formatNumber(result), err
	}
}

func divide(x, y decimal.Decimal) (decimal.Decimal, error) {
	if y.IsZero() {
		return y, errDivisionByZero
	}
	return quotient(new(big.Rat).Quo(x.Rat(), y.Rat())), nil
}

// quotient converts a fraction to a decimal: exactly if it terminates, and otherwise to at least quotientDigits digits.
func quotient(r *big.Rat) decimal.Decimal {
	places, exact := r.FloatPrec()
	if !exact {
		zeros := float64(r.Denom().BitLen()-r.Num().BitLen()) * math.Log10(2)
		places = quotientDigits + max(0, int(zeros))
	}
	return decimal.NewFromBigRat(r, int32(places))
}

func remainder(x, y decimal.Decimal) (decimal.Decimal, error) {
	if y.IsZero() {
		return y, errDivisionByZero
	}
	return x.Mod(y), nil
}

func power(x, y decimal.Decimal) (decimal.Decimal, error) {
	if !y.IsInteger() {
		return y, errors.New("an exponent must be a whole number")
	}
	if y.Abs().Mul(decimal.NewFromInt(int64(len(formatNumber(x))))).GreaterThan(decimal.NewFromInt(2 * maxDigits)) {
		return y, errDigits
	}
	n := y.Abs().BigInt()
	raised := decimal.NewFromBigInt(new(big.Int).Exp(x.Coefficient(), n, nil), x.Exponent()*int32(n.Int64()))
	if y.IsNegative() {
		return divide(decimal.NewFromInt(1), raised)
	}
	return raised, nil
}

var numberFunctions = map[string]function{
	"round": rounding(decimal.Decimal.Round),
	"floor": rounding(decimal.Decimal.RoundFloor),
	"ceil":  rounding(decimal.Decimal.RoundCeil),
	"trunc": rounding(decimal.Decimal.RoundDown),
	"abs": {params: kinds{wire.Decimal}, returns: wire.Decimal, run: func(a []string) (string, error) {
		d, err := parseNumber(a[0])
		if err != nil {
			return "", err
		}
		return formatNumber(d.Abs()), nil
	}},
	"convert": {params: kinds{wire.Decimal, literal, literal}, returns: wire.Decimal, prepare: unitConversion},
}

func rounding(round func(decimal.Decimal, int32) decimal.Decimal) function {
	return function{
		params: kinds{wire.Decimal, wire.Decimal}, defaults: []string{"0"}, returns: wire.Decimal,
		run: func(a []string) (string, error) {
			d, errD := parseNumber(a[0])
			places, errP := parseCount(a[1])
			if err := cmp.Or(errD, errP); err != nil {
				return "", err
			}
			if places > maxDigits || places < -maxDigits {
				return "", errDigits
			}
			return round(d, int32(places)).StringFixed(int32(max(0, places))), nil
		},
	}
}

// toInteger takes signed and unsigned numbers of 64 bits.
func toInteger(text string) (string, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return strconv.FormatInt(n, 10), nil
	}
	d, err := parseNumber(text)
	if err != nil {
		return "", err
	}
	if n := d.BigInt(); d.IsInteger() && (n.IsInt64() || n.IsUint64()) {
		return n.String(), nil
	}
	return "", errNotWhole
}

// parseCount reads a position, a length or a number of days.
func parseCount(text string) (int, error) {
	text, err := toInteger(text)
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, errors.New("a position or a count exceeds 32 bits")
	}
	return int(n), nil
}
