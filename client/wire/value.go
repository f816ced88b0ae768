package wire

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// Value is a column's value: NULL, or the text that its Kind prescribes.
type Value struct {
	Text  string
	Valid bool // false for NULL
}

// ErrNotUTF8 reports text that JSON cannot carry unchanged.
var ErrNotUTF8 = errors.New("holds bytes that are not UTF-8; correct the value, or publish the column as binary")

// AppendData appends the JSON object of a row. values[i] is the text of columns[i], nil for NULL.
func AppendData(dst []byte, columns []Column, values [][]byte) ([]byte, error) {
	dst = append(dst, '{')
	for i, c := range columns {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst, _ = jsontext.AppendQuote(dst, c.Name)
		dst = append(dst, ':')
		var err error
		switch v := values[i]; {
		case v == nil:
			dst = append(dst, "null"...)
		case c.Kind.unquoted(v):
			dst = append(dst, v...)
		default:
			dst, err = jsontext.AppendQuote(dst, v)
			if err != nil {
				return nil, fmt.Errorf("column %s %w", c.Name, ErrNotUTF8)
			}
		}
	}
	return append(dst, '}'), nil
}

// unquoted reports whether JSON carries the text without quotes. Of the floats, only NaN and the
// infinities do not end in a digit.
func (k Kind) unquoted(text []byte) bool {
	return k == Bool || k == Int || k == Float && len(text) > 0 && text[len(text)-1] <= '9'
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// Values returns an entry's data in the order of s.Columns. A column that the data lacks is NULL,
// and a member that the schema lacks is skipped.
func (s Schema) Values(data jsontext.Value) ([]Value, error) {
	if values, ok := s.scanValues(data); ok {
		return values, nil
	}
	return s.decodeValues(data)
}

func (s Schema) decodeValues(data jsontext.Value) ([]Value, error) {
	dec := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(dec)
	dec.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	open, err := dec.ReadToken()
	if err != nil || open.Kind() != '{' {
		return nil, errors.New("the data is not a JSON object")
	}
	values := make([]Value, len(s.Columns))
	for next := 0; dec.PeekKind() != '}'; next++ {
		name, err := dec.ReadValue()
		if err != nil {
			return nil, fmt.Errorf("reading the data: %w", err)
		}
		// Members nearly always come in the schema's order, which saves the search.
		if next >= len(values) || string(name[1:len(name)-1]) != s.Columns[next].Name || bytes.IndexByte(name, '\\') >= 0 {
			next = s.Index(unquote(name))
		}
		member, err := dec.ReadValue()
		switch {
		case err != nil:
			return nil, fmt.Errorf("reading the data: %w", err)
		case next < 0 || member.Kind() == 'n':
		case member.Kind() == '"':
			values[next] = Value{Text: unquote(member), Valid: true}
		default:
			values[next] = Value{Text: string(member), Valid: true}
		}
	}
	return values, nil
}

// unquote returns the text of a JSON string that a decoder has accepted.
func unquote(quoted jsontext.Value) string {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return string(text)
}
