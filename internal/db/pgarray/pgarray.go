// Package pgarray converts PostgreSQL's array literals to and from their items, and to JSON.
// Items are in the wire format of their kind.
package pgarray

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/tidings/tidings/client/wire"
)

var errMalformed = errors.New("the value is not a PostgreSQL array")

// walk calls brace for each '{' and '}' of a literal as PostgreSQL prints it, and item for each item.
func walk(literal string, element wire.Kind, brace func(byte), item func(wire.Value)) error {
	if HasBounds(literal) {
		_, literal, _ = strings.Cut(literal, "=")
	}
	if !strings.HasPrefix(literal, "{") {
		return errMalformed
	}
	depth := 0
	for literal != "" {
		switch literal[0] {
		case '{':
			brace('{')
			depth++
			literal = literal[1:]
		case '}':
			brace('}')
			depth--
			literal = literal[1:]
		case ',':
			literal = literal[1:]
		default:
			value, rest := cutItem(literal)
			if value.Valid {
				value.Text = fromPostgres(value.Text, element)
			}
			item(value)
			literal = rest
		}
		if depth == 0 {
			break
		}
	}
	if depth > 0 || literal != "" {
		return errMalformed
	}
	return nil
}

// HasBounds reports whether a literal states its bounds, as [0:1]={1,2} does.
func HasBounds(literal string) bool { return strings.HasPrefix(literal, "[") }

// Items returns the items of all dimensions, in the order of unnest.
func Items(literal string, element wire.Kind) ([]wire.Value, error) {
	var items []wire.Value
	err := walk(literal, element, func(byte) {}, func(v wire.Value) { items = append(items, v) })
	return items, err
}

// AppendJSON appends a literal as a JSON array, nested as the literal is and without its bounds. Targets differ in which
// kinds they quote, so appendItem encodes each item that is not NULL.
func AppendJSON(dst []byte, literal string, element wire.Kind, appendItem func(dst []byte, text string) ([]byte, error)) ([]byte, error) {
	var itemErr error
	needsComma := false
	separate := func() {
		if needsComma {
			dst = append(dst, ',')
		}
	}
	onBrace := func(brace byte) {
		if brace == '{' {
			separate()
			dst = append(dst, '[')
		} else {
			dst = append(dst, ']')
		}
		needsComma = brace == '}'
	}
	onItem := func(item wire.Value) {
		separate()
		needsComma = true
		if !item.Valid {
			dst = append(dst, "null"...)
		} else if itemErr == nil {
			dst, itemErr = appendItem(dst, item.Text)
		}
	}
	if err := walk(literal, element, onBrace, onItem); err != nil {
		return nil, err
	}
	return dst, itemErr
}

func cutItem(literal string) (item wire.Value, rest string) {
	if literal[0] != '"' {
		end := strings.IndexAny(literal, ",}")
		if end < 0 || literal[:end] == "NULL" {
			return wire.Value{}, literal[min(len("NULL"), len(literal)):]
		}
		return wire.Value{Text: literal[:end], Valid: true}, literal[end:]
	}
	var text strings.Builder
	for i := 1; i < len(literal); i++ {
		if literal[i] == '"' {
			return wire.Value{Text: text.String(), Valid: true}, literal[i+1:]
		}
		if literal[i] == '\\' && i+1 < len(literal) {
			i++
		}
		text.WriteByte(literal[i])
	}
	return wire.Value{}, ""
}

func fromPostgres(text string, kind wire.Kind) string {
	switch {
	case kind == wire.Bool && text == "t":
		return "true"
	case kind == wire.Bool && text == "f":
		return "false"
	case kind == wire.Bytes:
		raw, _ := hex.DecodeString(strings.TrimPrefix(text, `\x`))
		return base64.StdEncoding.EncodeToString(raw)
	case kind == wire.Timestamp && !strings.HasSuffix(text, " BC"):
		return strings.Replace(text, " ", "T", 1)
	case kind == wire.Instant && strings.HasSuffix(text, "+00"):
		return strings.Replace(strings.TrimSuffix(text, "+00"), " ", "T", 1) + "Z"
	}
	return text
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// Literal formats an array of one dimension as PostgreSQL would.
func Literal(items []wire.Value, element wire.Kind) string {
	texts := make([]string, len(items))
	for i, v := range items {
		switch text := toPostgres(v.Text, element); {
		case !v.Valid:
			texts[i] = "NULL"
		case text == "" || strings.EqualFold(text, "NULL") || strings.ContainsAny(text, "{},\"\\ \t\n\r\v\f"):
			texts[i] = `"` + escaper.Replace(text) + `"`
		default:
			texts[i] = text
		}
	}
	return "{" + strings.Join(texts, ",") + "}"
}

func toPostgres(text string, kind wire.Kind) string {
	switch {
	case kind == wire.Bool && text != "":
		return text[:1]
	case kind == wire.Bytes:
		raw, _ := base64.StdEncoding.DecodeString(text)
		return `\x` + hex.EncodeToString(raw)
	case kind == wire.Timestamp || kind == wire.Instant:
		return strings.Replace(strings.Replace(text, "T", " ", 1), "Z", "+00", 1)
	}
	return text
}
