package feed

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/store"
)

const (
	headReads    = 50                     // the most reads of the head in a second; requests share them
	headPoll     = 250 * time.Millisecond // for batches that another process logs
	revisionPoll = time.Second

	// Past these bounds the watcher clears its cache, and requests read the store until it has filled again.
	maxStride     = 500 // batches in one step
	maxBatchIDs   = 50_000
	maxScopeHeads = 200_000
)

// hubState is a hub's head, with the definitions of that time.
type hubState struct {
	head    store.Head
	catalog *hub.Catalog
}

// watcher follows the head for all of a process's requests. It knows which scopes the latest batches
// touched, so a consumer for whom there is nothing new neither reads the store nor wakes.
type watcher struct {
	site store.Site
	hub  *hub.Hub

	readLock    chan struct{} // locked while the head is read; guards the next three fields
	readLimiter *rate.Limiter
	readAt      time.Time
	err         error

	mu          sync.Mutex
	state       hubState
	batchIDs    map[int64]string              // the ids of the latest batches by number, without a gap
	scopeHeads  map[wire.Scope]store.BatchRef // no batch after Batch has touched the scope; ID is of the last that did
	sharedHeads map[wire.Scope]store.BatchRef // the last cached batch with shared messages in exactly this scope
	waiting     map[wire.Scope]*waitList
	polling     bool
}

// waitList is shared by the requests that wait on one scope. Its channel is closed to wake them.
type waitList struct {
	woken   chan struct{}
	waiters int
}

func newWatcher(site store.Site, h *hub.Hub) *watcher {
	return &watcher{
		site:        site,
		hub:         h,
		readLock:    make(chan struct{}, 1),
		readLimiter: rate.NewLimiter(headReads, 2*headReads),
		waiting:     map[wire.Scope]*waitList{},
	}
}

// refresh returns a state that was read after the call began, so a revoked token or a logged batch is never missed.
func (w *watcher) refresh(ctx context.Context) (hubState, error) {
	asked := time.Now()
	select {
	case w.readLock <- struct{}{}:
		defer func() { <-w.readLock }()
	case <-ctx.Done():
		return hubState{}, ctx.Err()
	}
	if !w.readAt.After(asked) {
		if err := sleep.For(ctx, w.readLimiter.Reserve().Delay()); err != nil {
			return hubState{}, err
		}
		began := time.Now()
		err := w.advance(ctx)
		if ctx.Err() != nil {
			return hubState{}, ctx.Err()
		}
		w.readAt = began
		w.err = err
	}
	return w.latest(), w.err
}

func (w *watcher) latest() hubState {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.state
}

// advance reads the head, updates the cache with the batches since the last read, and wakes those whom they concern.
func (w *watcher) advance(ctx context.Context) error {
	head, catalog, err := w.hub.Current(ctx)
	if err != nil {
		return err
	}
	was := w.latest()
	now := hubState{head: head, catalog: catalog}
	var batches []store.BatchScopes
	stride := head.Batch - was.head.Batch
	if head.Epoch == was.head.Epoch && stride > 0 && stride <= maxStride && head.LogFrom <= was.head.Batch {
		batches, err = w.site.Log().BatchScopes(ctx, was.head.Batch, head.Batch, catalog.Shared)
		if err != nil {
			return err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.state = now
	unchanged := head.BatchID == was.head.BatchID && head.Epoch == was.head.Epoch
	continuous := len(batches) > 0 && batches[0].ID == was.head.BatchID && batches[len(batches)-1].ID == head.BatchID
	switch {
	case unchanged:
	case continuous && sameSharing(was.catalog, catalog) && len(w.scopeHeads) < maxScopeHeads:
		w.cacheBatches(batches[1:])
	default:
		w.batchIDs = map[int64]string{head.Batch: head.BatchID}
		w.scopeHeads = map[wire.Scope]store.BatchRef{}
		w.sharedHeads = map[wire.Scope]store.BatchRef{}
		w.wakeAll()
	}
	if catalog != was.catalog {
		w.wakeAll()
	}
	return nil
}

func sameSharing(a, b *hub.Catalog) bool {
	return a == b || slices.Equal(a.SharingPeriods(a.Shared), b.SharingPeriods(b.Shared))
}

func (w *watcher) cacheBatches(batches []store.BatchScopes) {
	for _, b := range batches {
		w.batchIDs[b.Batch] = b.ID
		delete(w.batchIDs, b.Batch-maxBatchIDs)
		for _, touched := range b.Scopes {
			for _, scope := range wire.Scope(touched).Prefixes() {
				w.scopeHeads[scope] = store.BatchRef{Batch: b.Batch, ID: b.ID}
				w.wake(scope)
			}
		}
		for _, scope := range b.Shared {
			w.sharedHeads[wire.Scope(scope)] = store.BatchRef{Batch: b.Batch, ID: b.ID}
		}
		if len(b.Shared) > 0 {
			w.wakeSharedWith(b.Batch)
		}
	}
}

// wakeSharedWith wakes the scopes that a batch's shared messages reach from above.
func (w *watcher) wakeSharedWith(batch int64) {
	for scope := range w.waiting {
		if last, _ := w.scopeHead(scope); last.Batch == batch {
			w.wake(scope)
		}
	}
}

// scopeHead returns the last batch that the cache knows to have touched a scope, also by sharing from above.
func (w *watcher) scopeHead(scope wire.Scope) (last store.BatchRef, known bool) {
	last, known = w.scopeHeads[scope]
	if len(w.sharedHeads) == 0 {
		return last, known
	}
	for _, ancestor := range scope.Ancestors() {
		if shared := w.sharedHeads[ancestor]; shared.Batch > last.Batch {
			last = shared
		}
	}
	return last, known
}

func (w *watcher) wake(scope wire.Scope) {
	if a := w.waiting[scope]; a != nil {
		close(a.woken)
		delete(w.waiting, scope)
	}
}

func (w *watcher) wakeAll() {
	for scope := range w.waiting {
		w.wake(scope)
	}
}

// cacheScopeHead caches what a page that caught up has shown: the id of the last batch that touched its scope.
func (w *watcher) cacheScopeHead(scope wire.Scope, at wire.Cursor, scopeHeadID string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.scopeHeads[scope]; !known && w.atCachedBatch(at) && len(w.scopeHeads) < maxScopeHeads {
		w.scopeHeads[scope] = store.BatchRef{Batch: at.Batch, ID: scopeHeadID}
	}
}

// atCachedBatch reports whether a cursor is at the end of a cached batch, from which the log can continue.
func (w *watcher) atCachedBatch(c wire.Cursor) bool {
	id, known := w.batchIDs[c.Batch]
	return known && id == c.BatchID && c.Epoch == w.state.head.Epoch && c.Part == 0 && c.Load == nil && c.Batch >= w.state.head.LogFrom
}

// untouchedSince reports whether the cache shows that no batch has touched a scope between a cursor and the returned head.
func (w *watcher) untouchedSince(scope wire.Scope, c wire.Cursor) (head store.Head, scopeHeadID string, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	last, known := w.scopeHead(scope)
	return w.state.head, last.ID, known && last.Batch <= c.Batch && w.atCachedBatch(c)
}

// mayBeTouchedSince reports whether a batch after this one may have touched a scope.
func (w *watcher) mayBeTouchedSince(scope wire.Scope, after int64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	last, known := w.scopeHead(scope)
	return !known || last.Batch > after
}

// subscribe returns a channel that closes when a batch touches a scope, or a revision is applied.
func (w *watcher) subscribe(scope wire.Scope) (woken <-chan struct{}, cancel func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	a := w.waiting[scope]
	if a == nil {
		a = &waitList{woken: make(chan struct{})}
		w.waiting[scope] = a
	}
	a.waiters++
	if !w.polling {
		w.polling = true
		go w.poll()
	}
	return a.woken, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		a.waiters--
		if a.waiters == 0 && w.waiting[scope] == a {
			delete(w.waiting, scope)
		}
	}
}

// poll keeps up with the head for as long as anyone waits. On a failure it wakes every request, to read for itself.
func (w *watcher) poll() {
	for polling := true; polling; {
		waiting, stop := context.WithTimeout(context.Background(), revisionPoll)
		_ = w.hub.Await(waiting, w.latest().head.Batch, headPoll) // the read below reports the same failure
		stop()
		reading, stop := context.WithTimeout(context.Background(), time.Minute)
		_, err := w.refresh(reading)
		stop()

		w.mu.Lock()
		if err != nil {
			w.wakeAll()
		}
		polling = len(w.waiting) > 0
		w.polling = polling
		w.mu.Unlock()
	}
}
