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
	Types map[string]int // the change type of each event entity, keyed by its name as an SQL literal

	PayloadBytes, Depth, ScopeBytes, ScopeLevels, MergeKeyBytes int
}

// NewEmitter describes emit for the event entities among entities. The limits are the same on every engine: an escaped
// scope must fit wire.MaxNameBytes and any broker's topic depth, and MariaDB parses no deeper JSON.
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

// Emitted reads a row of the work table that emit wrote. It returns false for any other row.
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
	if err := json.Unmarshal(content, &stored); err != nil {
		if err := json.Unmarshal(content, &stored, lenient); err != nil {
			return Change{}, false
		}
		stored.Data = strict(stored.Data)
	}
	event := &Event{Scope: stored.Scope, Data: string(stored.Data), At: at, DeliverAt: stored.DeliverAt, MergeKey: stored.MergeKey}
	return Change{Entity: entity, Op: Insert, Key: wire.Key{id}, Event: event}, stored.Data.Kind() == '{'
}

// strict turns lenient JSON into JSON that every consumer can read. Of members with the same name it keeps the last, and it
// replaces invalid characters with U+FFFD. Numbers keep their text.
func strict(value jsontext.Value) jsontext.Value {
	if value.IsValid() {
		return value
	}
	// The value has been parsed leniently before, so it decodes, and what is decoded encodes.
	switch value.Kind() {
	case '"':
		var text string
		_ = json.Unmarshal(value, &text, lenient)
		value, _ = json.Marshal(text)
	case '[':
		var elements []jsontext.Value
		_ = json.Unmarshal(value, &elements, lenient)
		for i, element := range elements {
			elements[i] = strict(element)
		}
		value, _ = json.Marshal(elements)
	case '{':
		var members map[string]jsontext.Value
		_ = json.Unmarshal(value, &members, lenient)
		for name, member := range members {
			members[name] = strict(member)
		}
		value, _ = json.Marshal(members, json.Deterministic(true))
	}
	return value
}
