package wire

import (
	"errors"

	"github.com/go-json-experiment/json"
)

// Marker follows a batch's messages and tells a scope's consumers what they should have received, since a
// broker drops messages without telling anyone.
type Marker struct {
	V        int            `json:"v"`
	Hub      string         `json:"hub"`
	Epoch    string         `json:"epoch"`
	Batch    int64          `json:"batch"`
	BatchID  string         `json:"batch_id"`
	Previous string         `json:"previous"` // the id of the last earlier batch that touched the scope
	Scope    Scope          `json:"scope"`
	Messages map[string]int `json:"messages"` // per entity, at or below the scope
	Complete bool           `json:"complete"`

	// On sealed topics only.
	Digests    map[string][]byte `json:"digests,omitempty"` // per entity, of the messages counted
	Generation string            `json:"generation,omitzero"`
}

var errNotMarker = errors.New("not a marker")

// ParseMarker decodes a marker and refuses one that breaks the protocol.
func ParseMarker(payload []byte) (Marker, error) {
	if len(payload) > MaxMessageBytes {
		return Marker{}, errNotMarker
	}
	var m Marker
	err := json.Unmarshal(payload, &m)
	if err != nil || m.V != Version || m.Batch < 1 || m.BatchID == "" {
		return Marker{}, errNotMarker
	}
	return m, nil
}
