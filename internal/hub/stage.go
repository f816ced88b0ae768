package hub

import (
	"bytes"
	"context"
	"encoding/gob"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// stage is all that Scan found. It changes nothing until Transform commits it as a batch.
// It is stored with gob, so fields may be added but not renamed.
type stage struct {
	ID       string
	At       time.Time
	Position source.Position
	Rewound  bool
	Changes  int
	Drained  bool
	Readings []reading
	Events   []store.Event // the new ones that are not held
	Owed     store.Owed
}

// reading is the current state of the records of one entity that a batch touches.
type reading struct {
	Entity   int32
	Schema   string
	Records  []record
	Receipts []source.Receipt
}

// record has a row for each scope that it is in, in the order of scopes, and none if it is gone.
type record struct {
	Key      string
	Critical bool   // a trigger said so
	Old      []byte // the content columns before its first change
	Rows     []row
	Problem  string // why it cannot be published
}

type row struct {
	Scope  wire.Scope
	Data   []byte
	Digest []byte
}

func (s *stage) encode() ([]byte, error) {
	var body bytes.Buffer
	err := gob.NewEncoder(&body).Encode(s)
	return body.Bytes(), err
}

// staged returns what read finds in the store, which need not send a stage that this process holds.
func (h *Hub) staged(ctx context.Context, read func(ctx context.Context, known string) (string, []byte, error)) (*stage, error) {
	held, known := h.stage.Load(), ""
	if held != nil {
		known = held.ID
	}
	id, body, err := read(ctx, known)
	if err != nil || id == known {
		return held, err
	}
	s := new(stage)
	return s, gob.NewDecoder(bytes.NewReader(body)).Decode(s)
}
