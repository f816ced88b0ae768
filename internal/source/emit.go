package source

import (
	"bytes"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
)

// Emitter fills the template of the routine that applications call to emit.
type Emitter struct {
	Types map[string]int // of each entity's changes, by its name as an SQL literal

	PayloadBytes, Depth, ScopeBytes, ScopeLevels, MergeKeyBytes int
}

// NewEmitter picks the entities of events. Its limits are the same on every engine: a scope fits
// wire.MaxNameBytes once escaped and any broker's levels, and MariaDB parses no deeper JSON.
func NewEmitter(entities []Entity, literal func(string) string) Emitter {
	types := map[string]int{}
	for _, e := range entities {
		if e.Events {
			types[literal(e.Name)] = Insert.Type(e.Code)
		}
	}
	return Emitter{Types: types, PayloadBytes: wire.MaxEventBytes, Depth: 31, ScopeBytes: 500, ScopeLevels: 32, MergeKeyBytes: 200}
}

// Databases accept JSON that repeats a name or has half a surrogate pair.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Emitted reads a row of the work table that emit wrote. It reports false of any other row.
func Emitted(entity, id string, content []byte, at time.Time) (Change, bool) {
	if !bytes.HasPrefix(content, []byte(`{"scope"`)) {
		return Change{}, false
	}
	var stored struct {
		Scope     string         `json:"scope"`
		Data      jsontext.Value `json:"data"`
		DeliverAt time.Time      `json:"deliver_at"`
		MergeKey  string         `json:"merge_key"`
	}
	if json.Unmarshal(content, &stored) != nil {
		if json.Unmarshal(content, &stored, lenient) != nil {
			return Change{}, false
		}
		stored.Data = strict(stored.Data)
	}
	event := &Event{Scope: stored.Scope, Data: string(stored.Data), At: at, DeliverAt: stored.DeliverAt, MergeKey: stored.MergeKey}
	return Change{Entity: entity, Op: Insert, Key: wire.Key{id}, Event: event}, stored.Data.Kind() == '{'
}

// strict keeps the last member of each name and puts U+FFFD for what is no character, so that
// every consumer can read the value. Numbers keep their text.
func strict(value jsontext.Value) jsontext.Value {
	var (
		members  map[string]jsontext.Value
		elements []jsontext.Value
		text     string
	)
	switch {
	case value.IsValid():
	case json.Unmarshal(value, &text, lenient) == nil:
		value, _ = json.Marshal(text)
	case json.Unmarshal(value, &elements, lenient) == nil:
		for i, element := range elements {
			elements[i] = strict(element)
		}
		value, _ = json.Marshal(elements)
	case json.Unmarshal(value, &members, lenient) == nil:
		for name, member := range members {
			members[name] = strict(member)
		}
		value, _ = json.Marshal(members, json.Deterministic(true))
	}
	return value
}
