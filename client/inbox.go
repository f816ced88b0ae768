package client

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidings/tidings/client/seal"
	"github.com/tidings/tidings/client/wire"
)

// inboxBytes bounds the messages held. What does not fit is read from the feed instead.
const inboxBytes = 16 << 20

// inbox gathers what the broker delivers, by batch, until a marker proves that it is all there.
type inbox struct {
	reader atomic.Pointer[reader]
	wake   chan struct{}

	doubtful atomic.Bool  // a payload was unreadable, perhaps as the hub's keys have changed
	unopened atomic.Int64 // messages that name other keys

	mu       sync.Mutex
	batches  map[string]*gathered // by the batch's id
	bytes    int
	arrivals int64
}

type gathered struct {
	arrival  int64
	number   int64
	messages map[int]part // by part
	entries  int
	bytes    int
	refers   bool // to bodies of unknown size
	marker   *wire.Marker
}

// part is a message with the sum of its payload, if that was sealed.
type part struct {
	wire.Message
	sum seal.Sum
}

func newInbox() *inbox {
	return &inbox{wake: make(chan struct{}, 1), batches: map[string]*gathered{}}
}

// receive keeps a payload, and reports false for one that is malformed or foreign.
func (in *inbox) receive(topic string, payload []byte) bool {
	r := in.reader.Load()
	if topic == r.hub.Topics.Marker(r.view.Scope) {
		marker, err := r.marker(payload)
		if err != nil {
			return in.doubt(err)
		}
		in.keep(marker.BatchID, marker.Batch, len(payload), func(g *gathered) { g.marker = &marker })
		in.notify()
		return true
	}
	m, err := r.message(topic, payload)
	switch {
	case err == nil:
		opened := 0 // more than the payload, if that was compressed
		for _, e := range m.Entries {
			opened += len(e.Data) + len(e.Old)
		}
		in.keep(m.BatchID, m.Batch, max(len(payload), opened), func(g *gathered) {
			g.messages[m.Part], g.entries, g.refers = m, g.entries+len(m.Entries), g.refers || m.Entries[0].Ref != ""
		})
		return true
	case errors.Is(err, seal.ErrNoKey):
		return true
	case errors.Is(err, seal.ErrGeneration):
		in.unopened.Add(1)
	}
	return in.doubt(err)
}

// doubt has the feed asked soon, and reports whether the payload may yet be the hub's.
func (in *inbox) doubt(err error) bool {
	if !errors.Is(err, errForeign) && !in.doubtful.Swap(true) {
		in.notify()
	}
	return errors.Is(err, seal.ErrGeneration)
}

func (in *inbox) keep(id string, number int64, size int, add func(*gathered)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.bytes+size > inboxBytes {
		in.notify()
		return
	}
	g := in.batches[id]
	if g == nil {
		in.arrivals++
		g = &gathered{arrival: in.arrivals, number: number, messages: map[int]part{}}
		in.batches[id] = g
	}
	g.bytes, in.bytes = g.bytes+size, in.bytes+size
	add(g)
}

func (in *inbox) notify() {
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

// take removes the whole batches that follow a cursor without a hole, given the id of the last batch
// that touched the scope before it. It returns the new cursor, which is the old one if there are none.
// behind says that the broker has told of a batch that it could not take.
func (in *inbox) take(cursor wire.Cursor, tip string) (messages []wire.Message, next wire.Cursor, behind bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	following := map[string]*gathered{}
	for _, g := range in.batches {
		if g.marker != nil {
			following[g.marker.Previous] = g
		}
	}
	for entries, bytes := 0, 0; entries < deliveryEntries && bytes < deliveryBytes; tip = cursor.BatchID {
		g := following[tip]
		if g == nil || g.marker.Epoch != cursor.Epoch || g.marker.Batch <= cursor.Batch {
			break
		}
		parts := slices.SortedFunc(maps.Values(g.messages), func(a, b part) int { return cmp.Compare(a.Part, b.Part) })
		if !in.reader.Load().proves(g.marker, parts) {
			break
		}
		for _, p := range parts {
			messages = append(messages, p.Message)
		}
		cursor.Batch, cursor.BatchID = g.marker.Batch, g.marker.BatchID
		if entries, bytes = entries+g.entries, bytes+g.bytes; g.refers {
			break
		}
	}
	in.dropLocked(func(g *gathered) bool {
		return g.number <= cursor.Batch && (g.marker == nil || g.marker.Epoch == cursor.Epoch)
	})
	behind = in.bytes > inboxBytes-wire.MaxMessageBytes
	for _, g := range in.batches {
		behind = behind || g.marker != nil
	}
	return messages, cursor, behind
}

// covering returns a function that drops what has arrived by now. A hub logs a batch before it
// publishes it, so a read of the feed that starts now and catches up has covered all that is genuine.
func (in *inbox) covering() (drop func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	last := in.arrivals
	return func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.dropLocked(func(g *gathered) bool { return g.arrival <= last })
	}
}

func (in *inbox) dropLocked(unwanted func(*gathered) bool) {
	for id, g := range in.batches {
		if unwanted(g) {
			in.bytes -= g.bytes
			delete(in.batches, id)
		}
	}
}
