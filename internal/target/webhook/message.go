package webhook

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/pgarray"
	"github.com/tidings/tidings/internal/target"
)

// message is the request for one row.
type message struct {
	write, index int
	cause        target.Cause
	record, row  string // digests that name them
	id           string
	body         []byte // nil when there is nothing to send

	refusal, column string
	superseded      bool // a newer state of the row has been sent already
}

// envelope is the default body.
type envelope struct {
	Type    string     `json:"type"`
	Entity  string     `json:"entity"`
	Op      string     `json:"op"`
	Key     wire.Key   `json:"key"`
	Scope   wire.Scope `json:"scope"`
	Version int64      `json:"version"`
	Data    object     `json:"data"`
}

var ops = map[target.Action]string{target.Upsert: "upsert", target.Update: "update", target.Delete: "delete"}

func digest(format string, args ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, format, args...))
	return hex.EncodeToString(sum[:16])
}

func (s *service) messages(ledgerName string, writes []target.Write) ([]*message, error) {
	var messages []*message
	for i, w := range writes {
		if len(w.Causes) != len(w.Rows) {
			return nil, errors.New("a webhook needs the cause of every row")
		}
		for j, values := range w.Rows {
			m := &message{write: i, index: j, cause: w.Causes[j]}
			m.identify(ledgerName, w, values)
			m.compose(s.Body, w, values)
			messages = append(messages, m)
		}
	}
	return messages, nil
}

// identify gives a message an id that is unique to it and the same in every retry. An event has the same id in
// every load. Only an upsert's values count, since a soft delete's may contain the time of the attempt.
func (m *message) identify(ledgerName string, w target.Write, values []wire.Value) {
	c := m.cause
	if c.Event {
		c.Load, c.Version = 0, 0
	}
	m.record = digest("%q %q %q", ledgerName, c.Entity, c.Key)
	m.row = digest("%s %q %s", m.record, w.Table.Name, formatValues(w.Columns, values[:w.KeyLen]))
	if w.Action != target.Upsert {
		values = make([]wire.Value, len(values))
	}
	m.id = "msg_" + digest("%s %d %d %s %s", m.row, c.Load, c.Version, ops[w.Action], formatValues(w.Columns, values))
}

func formatValues(columns []wire.Column, values []wire.Value) (text []byte) {
	for i, v := range values {
		text = fmt.Appendf(text, "%q %q %t,", columns[i].Name, v.Text, v.Valid)
	}
	return text
}

// compose sets the message's body, or its refusal if the row cannot be encoded.
func (m *message) compose(form config.Body, w target.Write, values []wire.Value) {
	if form == config.BodyColumns && w.Action == target.Delete {
		return
	}
	data := object{}
	for i, c := range w.Columns {
		ofEarlierKey := c.Name == ""
		if ofEarlierKey || form == config.BodyColumns && i < w.KeyLen && strings.HasPrefix(c.Name, "_") {
			continue
		}
		if err := data.setColumn(c, values[i]); err != nil {
			m.column = c.Name
			m.refusal = err.Error()
			return
		}
	}
	op := ops[w.Action]
	if m.cause.Event && w.Action == target.Upsert {
		op = "event"
	}
	var err error
	if form == config.BodyColumns {
		m.body, err = json.Marshal(data, encoding)
	} else {
		m.body, err = json.Marshal(envelope{
			Type: w.Table.Name + "." + op, Entity: m.cause.Entity, Op: op,
			Key: m.cause.Key, Scope: m.cause.Scope, Version: m.cause.Version, Data: data,
		}, encoding)
	}
	if err != nil {
		m.body = nil
		m.refusal = "cannot be written as JSON: " + strings.ToValidUTF8(err.Error(), "?")
	}
}

// encoding gives a repeat the same bytes, and leaves a JSON column's members as they are.
var encoding = json.JoinOptions(json.Deterministic(true), jsontext.AllowDuplicateNames(true))

// object holds values and further objects.
type object map[string]member

type member struct {
	value  jsontext.Value
	nested object
}

func (m member) MarshalJSONTo(enc *jsontext.Encoder) error {
	if m.nested != nil {
		return json.MarshalEncode(enc, m.nested)
	}
	return enc.WriteValue(m.value)
}

func (o object) setColumn(c wire.Column, v wire.Value) error {
	value, err := jsonOf(c, v)
	if err != nil {
		return err
	}
	return o.set(c.Name, value)
}

// set nests at each dot of a name.
func (o object) set(name string, value jsontext.Value) error {
	first, rest, nests := strings.Cut(name, ".")
	existing, taken := o[first]
	switch {
	case taken && (!nests || existing.nested == nil):
		return fmt.Errorf("%s is both a value and an object of dotted columns; rename one of them", first)
	case !nests:
		o[first] = member{value: value}
		return nil
	case !taken:
		o[first] = member{nested: object{}}
	}
	return o[first].nested.set(rest, value)
}

// jsonOf encodes a value as the feed does, except that documents and arrays are JSON and not text.
func jsonOf(c wire.Column, v wire.Value) (jsontext.Value, error) {
	switch {
	case !v.Valid:
		return jsontext.Value("null"), nil
	case c.Kind == wire.Array:
		return pgarray.AppendJSON(nil, v.Text, c.Element, func(dst []byte, text string) ([]byte, error) {
			item, err := jsonOf(wire.Column{Kind: c.Element}, wire.Value{Text: text, Valid: true})
			return append(dst, item...), err
		})
	case c.Kind == wire.Bool || c.Kind == wire.Int || c.Kind == wire.Float || c.Kind == wire.JSON:
		if bare := jsontext.Value(v.Text); bare.IsValid(encoding) {
			return bare, nil
		}
	}
	quoted, err := jsontext.AppendQuote(nil, v.Text)
	if err != nil {
		return nil, wire.ErrNotUTF8
	}
	return quoted, nil
}
