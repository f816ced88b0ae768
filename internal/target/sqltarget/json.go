package sqltarget

import (
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

var stringOrNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*`)

// JSONNumbers returns the numbers in a valid JSON text.
func JSONNumbers(text string) []string {
	return slices.DeleteFunc(stringOrNumber.FindAllString(text, -1), func(token string) bool { return token[0] == '"' })
}

// canonicalJSON sorts members and drops spaces. Unlike RFC 8785, it keeps every digit of a number.
func canonicalJSON(text string) string {
	document := jsontext.Value(text)
	if document.Format(jsontext.ReorderRawObjects(true)) != nil {
		return text
	}
	return stringOrNumber.ReplaceAllStringFunc(string(document), func(token string) string {
		if n, ok := parseNumeral(token); ok {
			return n.reduced().String()
		}
		return token
	})
}
