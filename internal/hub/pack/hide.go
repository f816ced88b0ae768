package pack

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
)

// hiddenSeparator separates a schema's id from the hash of the columns left out, so that one id is one shape.
const hiddenSeparator = "."

// HiddenSchemaID returns the id of a schema without some of its columns.
func HiddenSchemaID(id string, hidden []string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", slices.Sorted(slices.Values(hidden))))
	return id + hiddenSeparator + hex.EncodeToString(sum[:4])
}

// WholeSchemaID undoes HiddenSchemaID. It reports false for any other id.
func WholeSchemaID(id string) (string, bool) {
	i := strings.LastIndex(id, hiddenSeparator)
	if i < 0 {
		return id, false
	}
	return id[:i], true
}

// HideInSchema returns a schema without some of its columns.
func HideInSchema(s wire.Schema, hidden []string) wire.Schema {
	if len(hidden) == 0 {
		return s
	}
	s.ID = HiddenSchemaID(s.ID, hidden)
	s.Columns = slices.DeleteFunc(slices.Clone(s.Columns), func(c wire.Column) bool { return slices.Contains(hidden, c.Name) })
	return s
}

// HideInMessage returns a message of the log without the columns that hiddenIn names for its entity and schema.
func HideInMessage(payload []byte, hiddenIn func(entity, schema string) ([]string, error)) ([]byte, error) {
	var header wire.Header // most messages hide nothing, so only the header is parsed at first
	headerText, _, _ := bytes.Cut(payload, []byte(`,"entries":`))
	if err := json.Unmarshal(append(slices.Clip(headerText), '}'), &header); err != nil {
		return nil, err
	}
	hidden, err := hiddenIn(header.Entity, header.Schema)
	if err != nil {
		return nil, err
	}
	if len(hidden) == 0 {
		return payload, nil
	}

	m, err := wire.ParseMessage(payload)
	if err != nil {
		return nil, err
	}
	for i, e := range m.Entries {
		body, err := HideInBody(wire.Body{Data: e.Data, Old: e.Old}, hidden)
		if err != nil {
			return nil, err
		}
		m.Entries[i].Data, m.Entries[i].Old = body.Data, body.Old
	}
	m.Schema = HiddenSchemaID(header.Schema, hidden)
	shown, err := json.Marshal(m)
	if len(shown) > wire.MaxMessageBytes { // nothing was removed, and the longer id does not fit
		m.Schema = header.Schema
		return json.Marshal(m)
	}
	return shown, err
}

// HideInBody returns an entry's data and old values without some columns.
func HideInBody(body wire.Body, hidden []string) (wire.Body, error) {
	data, err := without(body.Data, hidden)
	if err != nil {
		return wire.Body{}, err
	}
	old, err := without(body.Old, hidden)
	if err != nil {
		return wire.Body{}, err
	}
	return wire.Body{Data: data, Old: old}, nil
}

// without returns an object without some of its members. The others keep their order and their text.
func without(object jsontext.Value, names []string) (jsontext.Value, error) {
	if object.Kind() != '{' {
		return object, nil
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(object), jsontext.AllowDuplicateNames(true))
	if _, err := dec.ReadToken(); err != nil {
		return nil, err
	}
	kept := append(make([]byte, 0, len(object)), '{')
	for dec.PeekKind() != '}' {
		token, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
		name := token.String()
		value, err := dec.ReadValue()
		if err != nil {
			return nil, err
		}
		if !slices.Contains(names, name) {
			kept, _ = jsontext.AppendQuote(kept, name) // it has been JSON before
			kept = append(append(append(kept, ':'), value...), ',')
		}
	}
	return append(bytes.TrimSuffix(kept, []byte(",")), '}'), nil
}
