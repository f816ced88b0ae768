package client

import (
	"maps"
	"slices"
	"sync"

	"github.com/tidings/tidings/client/wire"
)

// inboxBytes bounds the messages held. What does not fit is read from the feed instead.
const inboxBytes = 16 << 20

// inbox gathers what the broker delivers, by batch, until a marker proves that it is all there.
type inbox struct {
	hub  wire.Hub
	view wire.View
	wake chan struct{}

	mu       sync.Mutex
	batches  map[string]*gathered // by the batch's id
	bytes    int
	arrivals int64
}

type gathered struct {
	arrival  int64
	number   int64
	messages map[int]wire.Message // by part
	entries  int
	bytes    int
	refers   bool // to bodies of unknown size
	marker   *wire.Marker
}

func newInbox(hub wire.Hub, view wire.View) *inbox {
	return &inbox{hub: hub, view: view, wake: make(chan struct{}, 1), batches: map[string]*gathered{}}
}

// filters returns the topics to subscribe to.
func (in *inbox) filters() []string {
	filters := []string{in.hub.Topics.Marker(in.view.Scope)}
	for _, entity := range in.view.Entities {
		filters = append(filters, in.hub.Topics.Messages(entity, in.view.Scope)+"/#")
	}
	return filters
}

// receive keeps a payload, and reports false for one that is malformed or foreign.
func (in *inbox) receive(topic string, payload []byte) bool {
	if topic == in.hub.Topics.Marker(in.view.Scope) {
		marker, err := wire.ParseMarker(payload)
		if err != nil || marker.Hub != in.hub.Name || marker.Scope != in.view.Scope {
			return false
		}
		in.keep(marker.BatchID, marker.Batch, len(payload), func(g *gathered) { g.marker = &marker })
		in.notify()
		return true
	}
	m, err := wire.ParseMessage(payload)
	if err != nil || m.Hub != in.hub.Name || m.BatchID == "" || topic != in.hub.Topics.Messages(m.Entity, m.Scope) ||
		!in.view.Scope.Contains(m.Scope) || !slices.Contains(in.view.Entities, m.Entity) {
		return false
	}
	in.keep(m.BatchID, m.Batch, len(payload), func(g *gathered) {
		g.messages[m.Part], g.entries, g.refers = m, g.entries+len(m.Entries), g.refers || m.Entries[0].Ref != ""
	})
	return true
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
		g = &gathered{arrival: in.arrivals, number: number, messages: map[int]wire.Message{}}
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
		if g == nil || g.marker.Epoch != cursor.Epoch || g.marker.Batch <= cursor.Batch || !in.whole(g) {
			break
		}
		for _, part := range slices.Sorted(maps.Keys(g.messages)) {
			messages = append(messages, g.messages[part])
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

func (in *inbox) whole(g *gathered) bool {
	want := 0
	for _, entity := range in.view.Entities {
		want += g.marker.Messages[entity]
	}
	return len(g.messages) == want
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
