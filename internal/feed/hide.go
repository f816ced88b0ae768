package feed

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
)

// hiddenMark parts a schema's id from the hash of the columns left out, so that one id is one shape.
const hiddenMark = "."

func schemaID(id string, hidden []string) string {
	return id + hiddenMark + fingerprint(slices.Sorted(slices.Values(hidden)))
}

func (f Feed) hideInSchema(s wire.Schema) wire.Schema {
	if hidden := f.hidden(s.Entity, s.ID); len(hidden) > 0 {
		s.ID = schemaID(s.ID, hidden)
		s.Columns = slices.DeleteFunc(slices.Clone(s.Columns), func(c wire.Column) bool { return slices.Contains(hidden, c.Name) })
	}
	return s
}

func (f Feed) hideInPage(page *wire.Page) error {
	if f.showsAll() {
		return nil
	}
	for i, payload := range page.Messages {
		shown, err := f.hideInMessage(payload)
		if err != nil {
			*page = wire.Page{}
			return fmt.Errorf("hiding columns: %w", err)
		}
		page.Messages[i] = shown
	}
	return nil
}

func (f Feed) hideInMessage(payload jsontext.Value) (jsontext.Value, error) {
	var header wire.Header // most messages need no more reading than this
	text, _, _ := bytes.Cut(payload, []byte(`,"entries":`))
	err := json.Unmarshal(append(slices.Clip(text), '}'), &header)
	hidden := f.hidden(header.Entity, header.Schema)
	if err != nil || len(hidden) == 0 {
		return payload, err
	}
	m, err := wire.ParseMessage(payload)
	if err != nil {
		return nil, err
	}
	m.Schema = schemaID(m.Schema, hidden)
	for i, e := range m.Entries {
		body, err := hideInBody(wire.Body{Data: e.Data, Old: e.Old}, hidden)
		if err != nil {
			return nil, err
		}
		m.Entries[i].Data, m.Entries[i].Old = body.Data, body.Old
	}
	shown, err := json.Marshal(m)
	if len(shown) > wire.MaxMessageBytes { // it lacked the hidden columns, and has no room for the longer id
		m.Schema = m.Schema[:len(m.Schema)-len(schemaID("", hidden))]
		return json.Marshal(m)
	}
	return shown, err
}

func hideInBody(body wire.Body, hidden []string) (_ wire.Body, err error) {
	if body.Data, err = without(body.Data, hidden); err == nil {
		body.Old, err = without(body.Old, hidden)
	}
	return body, err
}

// without returns an object without some of its members. The others keep their order and their text.
func without(object jsontext.Value, names []string) (jsontext.Value, error) {
	if object.Kind() != '{' {
		return object, nil
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(object), jsontext.AllowDuplicateNames(true))
	kept := append(make([]byte, 0, len(object)), '{')
	_, err := dec.ReadToken()
	for err == nil && dec.PeekKind() != '}' {
		var token jsontext.Token
		if token, err = dec.ReadToken(); err != nil {
			break
		}
		name := token.String()
		var value jsontext.Value
		if value, err = dec.ReadValue(); !slices.Contains(names, name) {
			kept, _ = jsontext.AppendQuote(kept, name) // it has been JSON before
			kept = append(append(append(kept, ':'), value...), ',')
		}
	}
	return append(bytes.TrimSuffix(kept, []byte(",")), '}'), err
}
