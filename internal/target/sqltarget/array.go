package sqltarget

import (
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
)

var (
	arrayElement = regexp.MustCompile(`(?s)[{}]|"(?:[^"\\]|\\.)*"|[^{},"]+`)
	arrayEscape  = regexp.MustCompile(`(?s)\\(.)`)
	brackets     = map[string]string{"{": "[", "}": "]", "NULL": "null"}
)

// arrayAsJSON returns a PostgreSQL array literal as a JSON array. One that states its bounds, which
// JSON would lose, comes out as no valid JSON.
func arrayAsJSON(literal string, element wire.Kind) string {
	return arrayElement.ReplaceAllStringFunc(literal, func(token string) string {
		if same, ok := brackets[token]; ok {
			return same
		}
		if strings.HasPrefix(token, `"`) {
			token = arrayEscape.ReplaceAllString(token[1:len(token)-1], "$1")
		}
		switch element {
		case wire.Bool:
			token, _ = boolean(token)
			return token
		case wire.Int, wire.BigInt, wire.Decimal, wire.Float, wire.JSON:
			if jsontext.Value(token).IsValid() {
				return token
			}
		}
		quoted, _ := jsontext.AppendQuote(nil, token)
		return string(quoted)
	})
}
