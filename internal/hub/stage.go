package hub

import (
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// stage is all that Scan found. It changes nothing until Transform commits it as a batch, so it is
// kept only in memory, and may be thrown away.
type stage struct {
	ID       string
	At       time.Time
	After    store.Head
	Position source.Position
	Rewound  bool // the source went back in time, so the batch starts a new epoch
	Changes  int
	Drained  bool // the scan took every change that it saw
	Entities []entityRecords
	Events   []store.Event // the new ones that need not wait
	Early    []store.EarlyEvents
	Pending  store.PendingUpdate
	Spool    store.SpoolUpdate
}

// entityRecords is the current state of the records of one entity that a batch touches.
type entityRecords struct {
	Entity   int32
	Schema   string
	Records  []record
	Receipts []source.Receipt

	AllNoted bool // the batch has every change that its snapshot shows, so a suspect that differs was missed by capture
}

func (read entityRecords) keys() []string {
	keys := make([]string, len(read.Records))
	for i, r := range read.Records {
		keys[i] = r.Key
	}
	return keys
}

// record has a row for each scope that it is in, in the order of scopes, and none if it is gone.
type record struct {
	Key       string
	SourceKey wire.Key
	Suspect   bool   // an audit has found it different, and the batch has no change of it
	Critical  bool   // a trigger saw a critical column change
	Old       []byte // the content columns before its first change
	Rows      []row
	Problem   string // why it cannot be published; only its rows' scopes are then of use
}

// row is a record in one scope.
type row struct {
	Scope  wire.Scope
	Data   []byte
	Digest []byte
}

func (s *stage) count() Scanned {
	scanned := Scanned{Changes: s.Changes, Records: len(s.Events) + len(s.Pending.Released)}
	for _, r := range s.Entities {
		scanned.Records += len(r.Records)
	}
	return scanned
}

// takeStage returns a batch's stage to one caller only, and nil if this process has none.
func (h *Hub) takeStage(number int64) *stage {
	s := h.stage.Load()
	if s == nil || s.After.Batch != number-1 {
		return nil
	}
	taken := h.stage.CompareAndSwap(s, nil)
	if !taken {
		return nil
	}
	return s
}

// dropStage frees the stage of a batch up to this number.
func (h *Hub) dropStage(upTo int64) {
	if s := h.stage.Load(); s != nil && s.After.Batch < upTo {
		h.stage.CompareAndSwap(s, nil)
	}
}
