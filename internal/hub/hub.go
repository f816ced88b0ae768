// Package hub is the publishing side: it turns a source's changes into numbered batches in the
// store, and sends those to the broker. Every step may be repeated, by any number of processes.
package hub

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// Limits bound a batch, and with it the memory of a hub and of its subscribers.
type Limits struct {
	Changes  int // taken from the work table and the spool
	Deferred int // records read for pending work; small enough that live changes stay prompt
	Bytes    int // of records' data; the last record may pass it
	FanOut   int // records that watched tables may touch at once before the whole entity is resynced instead
	Waiting  int // workflows that wait for the broker before a later one takes over their work
	Rest     int // after a resync that changes asked for, the next waits this many times as long as its reading took

	// QuietLoad is added to Deferred for a first load, in a batch that has no changes.
	QuietLoad int

	// StallGrace is how long a barrier waits for an entity that cannot be read. It outlasts a brief lock, and the
	// pause after which a mended entity is tried again.
	StallGrace time.Duration
}

// DefaultLimits are the limits of a running hub.
var DefaultLimits = Limits{
	Changes: 20_000, Deferred: 10_000, Bytes: 12 << 20, FanOut: 100_000, Waiting: 16, Rest: 4,
	QuietLoad: 10_000, StallGrace: 8 * time.Second,
}

// Hub is safe for concurrent use.
type Hub struct {
	site   store.Site
	source source.Source
	broker Broker
	limits Limits

	catalog     atomic.Pointer[Catalog]
	stage       atomic.Pointer[stage]     // from Scan, until a Transform takes it
	cachedBatch atomic.Pointer[outbound]  // from Transform, until a Publish takes it
	publishing  chan struct{}             // locked while publishing, to keep the batches in order
	ahead       atomic.Pointer[readAhead] // from Transform, until the next Scan takes it
	looks       looks
	catchUps    catchUps
	reading     reading
	spooled     chan struct{} // wakes Due when this process has spooled changes

	mu     sync.Mutex
	head   store.Head // the latest that this process has read
	readAt time.Time
	moved  chan struct{} // closed when the head moves
}

// New returns the hub of a site.
func New(site store.Site, src source.Source, broker Broker, limits Limits) *Hub {
	return &Hub{
		site: site, source: src, broker: broker, limits: limits,
		publishing: make(chan struct{}, 1), looks: looks{running: make(chan struct{}, 1)}, moved: make(chan struct{}),
		spooled: make(chan struct{}, 1),
	}
}

// Head reads the hub's state from the store, and wakes the callers of Await if it has moved.
func (h *Hub) Head(ctx context.Context) (store.Head, error) {
	asked := time.Now()
	head, err := h.site.Log().Head(ctx)
	if err != nil {
		return head, err
	}
	h.dropStage(head.Batch)
	h.dropReadAhead(head.Batch)
	h.mu.Lock()
	defer h.mu.Unlock()
	if asked.After(h.readAt) {
		if head.BatchID != h.head.BatchID || head.Revision != h.head.Revision {
			close(h.moved)
			h.moved = make(chan struct{})
		}
		h.head = head
		h.readAt = asked
	}
	return head, nil
}

// cachedHead returns a head no older than maxAge, and a channel that closes when this process sees it move.
func (h *Hub) cachedHead(ctx context.Context, maxAge time.Duration) (store.Head, <-chan struct{}, error) {
	h.mu.Lock()
	head := h.head
	moved := h.moved
	stale := time.Since(h.readAt) > maxAge
	if stale && head.BatchID != "" {
		h.readAt = time.Now() // one caller reads for all who wait
	}
	h.mu.Unlock()
	if !stale {
		return head, moved, nil
	}
	head, err := h.Head(ctx)
	return head, moved, err
}

// Await returns once the log has passed a batch. It learns at once of a batch that this process
// logs, and asks the store about others at the given interval.
func (h *Hub) Await(ctx context.Context, batch int64, interval time.Duration) error {
	for {
		head, moved, err := h.cachedHead(ctx, interval)
		if err != nil || head.Batch > batch {
			return err
		}
		if err := sleep.OrWake(ctx, interval, moved); err != nil {
			return err
		}
	}
}
