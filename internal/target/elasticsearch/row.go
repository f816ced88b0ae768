package elasticsearch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgarray"
)

const (
	maxIDBytes = 512
	emptyID    = "%" // no id may be empty, and escaping leaves no percent sign alone
)

var (
	escaper   = strings.NewReplacer("%", "%25", ":", "%3A")
	unescaper = strings.NewReplacer("%25", "%", "%3A", ":")
)

// idOf joins a key's parts with colons.
func idOf(key []wire.Value) (string, error) {
	parts := make([]string, len(key))
	for i, part := range key {
		if !part.Valid {
			return "", errors.New("the key is NULL")
		}
		parts[i] = escaper.Replace(part.Text)
	}
	id := cmp.Or(strings.Join(parts, ":"), emptyID)
	if len(id) > maxIDBytes {
		return "", fmt.Errorf("the key has %d bytes and an _id holds %d; make the rule's key sha256() of it", len(id), maxIDBytes)
	}
	return id, nil
}

// parseID reverses idOf.
func parseID(id string) wire.Key {
	if id == emptyID {
		return wire.Key{""}
	}
	parts := strings.Split(id, ":")
	for i := range parts {
		parts[i] = unescaper.Replace(parts[i])
	}
	return parts
}

// appendValue appends a value that is not NULL as JSON on one line. Numbers keep every digit.
func appendValue(dst []byte, c wire.Column, text string) ([]byte, error) {
	switch c.Kind {
	case wire.Bool, wire.Int, wire.BigInt, wire.Decimal, wire.Float:
		if !jsontext.Value(text).IsValid() {
			return dst, errors.New("JSON has no such number; turn it into NULL with try(decimal(x)), or into text with string(x)")
		}
		return append(dst, text...), nil
	case wire.JSON:
		document := jsontext.Value(text)
		if err := document.Compact(jsontext.AllowDuplicateNames(false)); err != nil {
			return dst, errors.New("the JSON is malformed or names a member twice; index it as text with string(x)")
		}
		return append(dst, document...), nil
	case wire.Array:
		return pgarray.AppendJSON(dst, text, c.Element, func(dst []byte, item string) ([]byte, error) {
			return appendValue(dst, wire.Column{Kind: c.Element}, item)
		})
	}
	return jsontext.AppendQuote(dst, text)
}

// appendMembers appends each value that is not NULL after a comma. On an error it names the column.
func appendMembers(dst []byte, columns []wire.Column, row []wire.Value) (members []byte, column string, err error) {
	for i, v := range row {
		if !v.Valid {
			continue
		}
		dst, _ = jsontext.AppendQuote(append(dst, ','), columns[i].Name)
		dst, err = appendValue(append(dst, ':'), columns[i], v.Text)
		if err != nil {
			return nil, columns[i].Name, err
		}
	}
	return dst, "", nil
}

var errSource = errors.New("a document's _source is not a JSON object")

// merge returns a source with the given members, and the old one's other fields as they were. The
// update API cannot serve: it merges objects instead of replacing them, and rounds numbers to doubles.
func merge(members []byte, named map[string]bool, old jsontext.Value) (jsontext.Value, error) {
	source := append(append(make([]byte, 0, len(members)+1), '{'), members[1:]...)
	if old == nil {
		return append(source, '}'), nil
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(old), lenient)
	if open, err := dec.ReadToken(); err != nil || open.Kind() != '{' {
		return nil, errSource
	}
	for dec.PeekKind() != '}' {
		token, err := dec.ReadToken()
		if err != nil {
			return nil, errSource
		}
		name := token.String()
		value, err := dec.ReadValue()
		if err != nil {
			return nil, errSource
		}
		if !named[name] {
			source, _ = jsontext.AppendQuote(append(source, ','), name)
			source, err = jsontext.AppendFormat(append(source, ':'), value, lenient, jsontext.PreserveRawStrings(true))
			if err != nil {
				return nil, errSource
			}
		}
	}
	return append(source, '}'), nil
}

// differing returns the columns whose fields hold something other than the row's values.
func differing(columns []wire.Column, row []wire.Value, source jsontext.Value) (names []string, err error) {
	fields := make(map[string]jsontext.Value, len(columns))
	if err := json.Unmarshal(source, &fields, lenient); err != nil {
		return nil, errSource
	}
	var want []byte
	for i, c := range columns {
		stored := fields[c.Name]
		same := stored == nil || stored.Kind() == 'n' && c.Kind != wire.JSON
		if row[i].Valid {
			want, err = appendValue(want[:0], c, row[i].Text)
			same = err == nil && sameJSON(want, stored)
		}
		if !same {
			names = append(names, c.Name)
		}
	}
	return names, nil
}

// sameJSON disregards spaces, escapes and the order of members, and compares numbers digit by digit.
func sameJSON(a, b jsontext.Value) bool {
	options := []jsontext.Options{jsontext.ReorderRawObjects(true), jsontext.PreserveRawStrings(false)}
	return slices.Equal(a, b) || a.Compact(options...) == nil && b.Compact(options...) == nil && slices.Equal(a, b)
}
