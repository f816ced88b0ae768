// Package wire defines what a hub sends: messages, markers, feed pages, and the forms of keys,
// scopes and values in them.
package wire

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Version is the "v" of every message and marker.
const Version = 1

// The limits of the protocol.
const (
	MaxEntries      = 50       // in a message
	MaxMessageBytes = 100_000  // of a message; a larger entry travels as a reference
	MaxRecordBytes  = 32 << 20 // of a record's data; a larger record is reported and not published
	MaxNameBytes    = 2000     // of a record's key and scope together
	MaxEventBytes   = 64 << 10 // of an event's data as it is emitted
)

// Op says what an entry does to its record within the message's scope.
type Op string

// The operations.
const (
	Insert Op = "insert"
	Update Op = "update"
	Delete Op = "delete"
	Leave  Op = "leave" // the record still exists, outside this scope
	Event  Op = "event" // something that the application emitted; its key is unique
)

// Removes reports whether the operation takes the record out of the scope.
func (op Op) Removes() bool { return op == Delete || op == Leave }

// Entry is the new state of one record, or its removal. Within an epoch the higher version wins,
// and at equal versions an insert or update beats a removal.
type Entry struct {
	Op      Op             `json:"op"`
	Type    int            `json:"type"` // the digit of the change, then the entity's code
	Key     Key            `json:"key"`
	Version int64          `json:"version"`
	Data    jsontext.Value `json:"data,omitzero"`
	Old     jsontext.Value `json:"old,omitzero"`     // the entity's content columns before the change
	Ref     string         `json:"ref,omitzero"`     // the feed's path of a Body too large for a message
	Expires time.Time      `json:"expires,omitzero"` // of an event that is not worth delivering late
}

// Body is the part of an entry that a reference stands for.
type Body struct {
	Data jsontext.Value `json:"data,omitzero"`
	Old  jsontext.Value `json:"old,omitzero"`
}

// Header is all of a message but its entries.
type Header struct {
	V       int    `json:"v"`
	Hub     string `json:"hub"`
	Epoch   string `json:"epoch"`
	Batch   int64  `json:"batch"`
	BatchID string `json:"batch_id,omitzero"` // absent from the messages of a load
	Part    int    `json:"part,omitzero"`     // numbers a batch's messages from 1
	Entity  string `json:"entity"`
	Scope   Scope  `json:"scope"`
	Schema  string `json:"schema"`
}

// Message holds entries of one entity and scope. Messages may repeat and arrive out of order.
type Message struct {
	Header
	Entries []Entry `json:"entries"`
}

// ParseMessage decodes a message and refuses one that breaks the protocol.
func ParseMessage(payload []byte) (Message, error) {
	if len(payload) > MaxMessageBytes {
		return Message{}, fmt.Errorf("a message of %d bytes is past the limit of %d", len(payload), MaxMessageBytes)
	}
	m, scanned := scanMessage(payload)
	if !scanned {
		var err error
		m, err = decodeMessage(payload)
		if err != nil {
			return m, err
		}
	}
	if m.V != Version {
		return m, fmt.Errorf("message version %d is unknown; this program reads version %d", m.V, Version)
	}
	if m.Entity == "" || len(m.Entries) == 0 || len(m.Entries) > MaxEntries {
		return m, fmt.Errorf("a message needs an entity and 1 to %d entries", MaxEntries)
	}
	for i, e := range m.Entries {
		upsert := (e.Op == Insert || e.Op == Update || e.Op == Event) && (e.Data.Kind() == '{' || e.Ref != "")
		if len(e.Key) == 0 || e.Version < 1 || e.Version > m.Batch || !upsert && !e.Op.Removes() {
			return m, fmt.Errorf("entry %d lacks a key, a version, a known op or its data", i)
		}
	}
	return m, nil
}

func decodeMessage(payload []byte) (m Message, err error) {
	m.Entries = make([]Entry, 0, min(bytes.Count(payload, []byte(`{"op":`)), MaxEntries)) // a guess, which avoids growing the slice
	if err := json.Unmarshal(payload, &m, jsontext.AllowDuplicateNames(true)); err != nil {
		return m, errors.New("not a JSON message") // the decoder's error would quote the payload
	}
	return m, nil
}
