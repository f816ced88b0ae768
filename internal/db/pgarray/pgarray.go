// Package pgarray converts between PostgreSQL's array literals and their items, which it spells as
// their kind prescribes.
package pgarray

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/tidings/tidings/client/wire"
)

var errMalformed = errors.New("the value is not a PostgreSQL array")

// Walk calls brace for each '{' and '}' of a literal as PostgreSQL prints it, and item for each item.
func Walk(literal string, element wire.Kind, brace func(byte), item func(wire.Value)) error {
	if strings.HasPrefix(literal, "[") { // bounds, as in [0:1]={1,2}
		_, literal, _ = strings.Cut(literal, "=")
	}
	for depth := 0; literal != "" && (depth > 0 || literal[0] == '{'); {
		switch next := literal[0]; next {
		case '{':
			brace(next)
			depth, literal = depth+1, literal[1:]
		case '}':
			brace(next)
			if depth, literal = depth-1, literal[1:]; depth == 0 && literal == "" {
				return nil
			}
		case ',':
			literal = literal[1:]
		default:
			var v wire.Value
			if v, literal = cutItem(literal); v.Valid {
				v.Text = fromPostgres(v.Text, element)
			}
			item(v)
		}
	}
	return errMalformed
}

// Items returns the items of all dimensions, in the order of unnest.
func Items(literal string, element wire.Kind) ([]wire.Value, error) {
	var items []wire.Value
	err := Walk(literal, element, func(byte) {}, func(v wire.Value) { items = append(items, v) })
	return items, err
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

// Literal spells an array of one dimension as PostgreSQL would.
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
