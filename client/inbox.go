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

// inboxBytes bounds the buffered messages. What does not fit is read from the feed instead.
const inboxBytes = 16 << 20

// inbox buffers what the broker delivers, by batch, until a marker proves that the batch is complete.
type inbox struct {
	reader atomic.Pointer[reader]
	wake   chan struct{}

	unreadable atomic.Bool  // a payload was unreadable, perhaps because the hub's keys have changed
	unopened   atomic.Int64 // counts messages sealed with another generation of keys

	mu       sync.Mutex
	batches  map[string]*bufferedBatch // by the batch's id
	bytes    int
	arrivals int64 // counts the batches that were ever buffered
}

// bufferedBatch is what has arrived of one batch.
type bufferedBatch struct {
	arrival  int64 // inbox.arrivals when its first payload came
	number   int64
	messages map[int]part // by part number
	entries  int
	bytes    int
	hasRefs  bool // some entries refer to large bodies, whose size is unknown
	marker   *wire.Marker
}

// part is a message with the checksum of its payload, if that was sealed.
type part struct {
	wire.Message
	sum seal.Sum
}

func newInbox() *inbox {
	return &inbox{wake: make(chan struct{}, 1), batches: map[string]*bufferedBatch{}}
}

// receive buffers a payload, and reports false for one that is malformed or foreign.
func (in *inbox) receive(topic string, payload []byte) bool {
	r := in.reader.Load()
	if topic == r.hub.Topics.Marker(r.view.Scope) {
		marker, err := r.marker(payload)
		if err != nil {
			return in.noteUnreadable(err)
		}
		in.buffer(marker.BatchID, marker.Batch, len(payload), func(batch *bufferedBatch) { batch.marker = &marker })
		in.notify()
		return true
	}
	m, err := r.message(topic, payload)
	switch {
	case err == nil:
		size := 0 // more than the payload, if that was compressed
		for _, e := range m.Entries {
			size += len(e.Data) + len(e.Old)
		}
		in.buffer(m.BatchID, m.Batch, max(len(payload), size), func(batch *bufferedBatch) {
			batch.messages[m.Part] = m
			batch.entries += len(m.Entries)
			batch.hasRefs = batch.hasRefs || m.Entries[0].Ref != ""
		})
		return true
	case errors.Is(err, seal.ErrNoKey):
		return true
	case errors.Is(err, seal.ErrGeneration):
		in.unopened.Add(1)
	}
	return in.noteUnreadable(err)
}

// noteUnreadable makes the stream read the feed soon, unless the payload was foreign. It reports
// whether the payload may still prove to be the hub's, once the stream has fetched new keys.
func (in *inbox) noteUnreadable(err error) bool {
	if errors.Is(err, errForeign) {
		return false
	}
	alreadyNoted := in.unreadable.Swap(true)
	if !alreadyNoted {
		in.notify()
	}
	return errors.Is(err, seal.ErrGeneration)
}

// buffer calls add with a batch's buffer. If the inbox is full, it wakes the stream instead.
func (in *inbox) buffer(id string, number int64, size int, add func(*bufferedBatch)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.bytes+size > inboxBytes {
		in.notify()
		return
	}
	batch := in.batches[id]
	if batch == nil {
		in.arrivals++
		batch = &bufferedBatch{arrival: in.arrivals, number: number, messages: map[int]part{}}
		in.batches[id] = batch
	}
	batch.bytes += size
	in.bytes += size
	add(batch)
}

func (in *inbox) notify() {
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

// take removes the complete batches that follow a cursor without a gap. scopeHead is the id of the last
// batch up to the cursor that touched the scope. next equals the cursor if there is no such batch.
// behind reports that the inbox is full, or has a marker of a batch that could not be taken.
func (in *inbox) take(cursor wire.Cursor, scopeHead string) (messages []wire.Message, next wire.Cursor, behind bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	following := map[string]*bufferedBatch{} // by the id of the batch before
	for _, batch := range in.batches {
		if batch.marker != nil {
			following[batch.marker.Previous] = batch
		}
	}
	entries, bytes := 0, 0
	for entries < deliveryEntries && bytes < deliveryBytes {
		batch := following[scopeHead]
		if batch == nil || batch.marker.Epoch != cursor.Epoch || batch.marker.Batch <= cursor.Batch {
			break
		}
		parts := slices.SortedFunc(maps.Values(batch.messages), func(a, b part) int { return cmp.Compare(a.Part, b.Part) })
		if !in.reader.Load().proves(batch.marker, parts) {
			break
		}
		for _, p := range parts {
			messages = append(messages, p.Message)
		}
		cursor.Batch, cursor.BatchID = batch.marker.Batch, batch.marker.BatchID
		scopeHead = cursor.BatchID
		entries += batch.entries
		bytes += batch.bytes
		if batch.hasRefs {
			break
		}
	}
	in.dropLocked(func(batch *bufferedBatch) bool {
		return batch.number <= cursor.Batch && (batch.marker == nil || batch.marker.Epoch == cursor.Epoch)
	})
	behind = in.bytes > inboxBytes-wire.MaxMessageBytes
	for _, batch := range in.batches {
		behind = behind || batch.marker != nil
	}
	return messages, cursor, behind
}

// prepareDrop returns a function that drops what has arrived by now. A hub logs a batch before it
// publishes it, so a read of the feed that starts now and catches up includes every genuine message among them.
func (in *inbox) prepareDrop() (drop func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	last := in.arrivals
	return func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.dropLocked(func(batch *bufferedBatch) bool { return batch.arrival <= last })
	}
}

func (in *inbox) dropLocked(unwanted func(*bufferedBatch) bool) {
	for id, batch := range in.batches {
		if unwanted(batch) {
			in.bytes -= batch.bytes
			delete(in.batches, id)
		}
	}
}
