package sqltarget

import (
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgarray"
)

// arrayAsJSON returns a PostgreSQL array literal as a JSON array, or the reason why it cannot be one.
// Strings keep PostgreSQL's own format, so the items are read as text whatever their kind.
func arrayAsJSON(literal string, element wire.Kind) (converted, reason string) {
	if pgarray.HasBounds(literal) {
		return "", "JSON would lose the bounds of the array " + quote(literal)
	}
	array, err := pgarray.AppendJSON(nil, literal, wire.Text, func(dst []byte, text string) ([]byte, error) {
		switch element {
		case wire.Bool:
			text, _ = boolean(text)
			return append(dst, text...), nil
		case wire.Int, wire.BigInt, wire.Decimal, wire.Float, wire.JSON:
			if jsontext.Value(text).IsValid() {
				return append(dst, text...), nil
			}
		}
		return jsontext.AppendQuote(dst, text)
	})
	if err != nil {
		return "", err.Error()
	}
	return string(array), ""
}

var stringOrNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*`)

// JSONNumbers returns the numbers in a valid JSON text.
func JSONNumbers(text string) []string {
	return slices.DeleteFunc(stringOrNumber.FindAllString(text, -1), func(token string) bool { return token[0] == '"' })
}

// canonicalJSON sorts members and drops spaces. Unlike RFC 8785, it keeps every digit of a number.
func canonicalJSON(text string) string {
	document := jsontext.Value(text)
	if err := document.Format(jsontext.ReorderRawObjects(true)); err != nil {
		return text
	}
	return stringOrNumber.ReplaceAllStringFunc(string(document), func(token string) string {
		if n, ok := parseNumeral(token); ok {
			return n.reduced().String()
		}
		return token
	})
}
