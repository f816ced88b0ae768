package postgres

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/tidings/tidings/internal/source"
)

const (
	maxChunkChanges = 2000
	maxChunkBytes   = 1 << 20

	// chunkInterval is the least time between two chunks that are not full. Each costs the store a commit.
	chunkInterval = 10 * time.Millisecond
)

// sizedChunk is a chunk that is being gathered.
type sizedChunk struct {
	source.LogChunk
	bytes int
}

func (c *sizedChunk) add(change source.Change) {
	c.Changes = append(c.Changes, change)
	c.bytes += len(change.Values)
	for _, part := range change.Key {
		c.bytes += len(part)
	}
	for name, text := range change.Old {
		c.bytes += len(name)
		if text != nil {
			c.bytes += len(*text)
		}
	}
}

func (c *sizedChunk) full() bool {
	return len(c.Changes) >= maxChunkChanges || c.bytes >= maxChunkBytes
}

func (c *sizedChunk) fits(next sizedChunk) bool {
	return len(c.Changes) == 0 || len(next.Changes) == 0 ||
		len(c.Changes)+len(next.Changes) <= maxChunkChanges && c.bytes+next.bytes <= maxChunkBytes
}

// chunkQueue gathers transactions into one chunk while the one before is being saved. One goroutine puts, and one takes.
type chunkQueue struct {
	mu      sync.Mutex
	pending sizedChunk

	ready  chan struct{} // something was put
	urgent chan struct{} // the pending chunk is full or nudged
	taken  chan struct{}

	lastChanges time.Time // when a chunk with changes was last taken
}

func newChunkQueue() *chunkQueue {
	return &chunkQueue{ready: make(chan struct{}, 1), urgent: make(chan struct{}, 1), taken: make(chan struct{}, 1)}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func unsignal(c <-chan struct{}) {
	select {
	case <-c:
	default:
	}
}

// put adds a transaction, part of one or only a position to the pending chunk. It waits until there is room.
func (q *chunkQueue) put(ctx context.Context, next sizedChunk) error {
	for !q.tryPut(next) {
		select {
		case <-q.taken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (q *chunkQueue) tryPut(next sizedChunk) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	p := &q.pending
	if !p.fits(next) {
		signal(q.urgent)
		return false
	}
	p.Changes = append(p.Changes, next.Changes...)
	p.Fence = append(p.Fence, next.Fence...)
	p.Oldest = cmp.Or(p.Oldest, next.Oldest)
	p.Through = next.Through
	p.Nudged = p.Nudged || next.Nudged
	p.bytes += next.bytes
	if p.Nudged || p.full() {
		signal(q.urgent)
	}
	signal(q.ready)
	return true
}

// take waits for a chunk, or until timeout fires.
func (q *chunkQueue) take(ctx context.Context, timeout <-chan time.Time) (chunk source.LogChunk, found bool, err error) {
	select {
	case <-q.ready:
	case <-timeout:
		return chunk, false, nil
	case <-ctx.Done():
		return chunk, false, ctx.Err()
	}
	q.gather()
	q.mu.Lock()
	defer q.mu.Unlock()
	chunk = q.pending.LogChunk
	q.pending = sizedChunk{}
	unsignal(q.ready)
	unsignal(q.urgent)
	signal(q.taken)
	if len(chunk.Changes) > 0 {
		q.lastChanges = time.Now()
	}
	return chunk, true, nil
}

// gather lets more transactions join those that closely follow the last chunk. A lone change does not wait.
func (q *chunkQueue) gather() {
	q.mu.Lock()
	hasChanges := len(q.pending.Changes) > 0
	q.mu.Unlock()
	wait := chunkInterval - time.Since(q.lastChanges)
	if !hasChanges || wait <= 0 {
		return
	}
	select {
	case <-q.urgent:
	case <-time.After(wait):
	}
}
