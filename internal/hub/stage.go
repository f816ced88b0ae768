package hub

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"slices"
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

// piece is a run of one reading's records. They follow the stage in pieces, since gob builds each
// value in a buffer that it grows step by step.
type piece struct {
	Reading int
	Records []record
}

func (s *stage) encode() ([]byte, error) {
	bare, size := *s, 0
	bare.Readings = slices.Clone(s.Readings)
	for i, r := range s.Readings {
		bare.Readings[i].Records = nil
		for _, record := range r.Records {
			for _, row := range record.Rows {
				size += len(record.Key) + len(row.Scope) + len(row.Data) + len(row.Digest) + 32
			}
		}
	}
	body := bytes.NewBuffer(make([]byte, 0, size))
	encoder := gob.NewEncoder(body)
	err := encoder.Encode(bare)
	for i, r := range s.Readings {
		for records := range slices.Chunk(r.Records, 100) {
			err = cmp.Or(err, encoder.Encode(piece{i, records}))
		}
	}
	return body.Bytes(), err
}

func decodeStage(body []byte) (*stage, error) {
	s, rest := new(stage), bytes.NewReader(body)
	decoder := gob.NewDecoder(rest)
	err := decoder.Decode(s)
	for err == nil && rest.Len() > 0 {
		var p piece
		if err = decoder.Decode(&p); err == nil {
			s.Readings[p.Reading].Records = append(s.Readings[p.Reading].Records, p.Records...)
		}
	}
	return s, err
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
	return decodeStage(body)
}
