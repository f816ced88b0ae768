package feed

import (
	"context"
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
	maxStride = 500 // batches in one step
	maxIDs    = 50_000
	maxTips   = 200_000
)

// moment is a hub's head, with the definitions of that time.
type moment struct {
	head    store.Head
	catalog *hub.Catalog
}

// watch follows the head for all of a process's requests. It knows which scopes the latest batches
// touched, so a consumer for whom there is nothing new neither reads the store nor wakes.
type watch struct {
	site store.Site
	hub  *hub.Hub

	turn   chan struct{} // locked while the head is read; guards the next three fields
	pace   *rate.Limiter
	readAt time.Time
	err    error

	mu      sync.Mutex
	now     moment
	ids     map[int64]string           // the ids of the latest batches by number, without a gap
	tips    map[wire.Scope]store.Point // no batch after Batch has touched the scope; ID is of the last that did
	alarms  map[wire.Scope]*alarm
	polling bool
}

// alarm is shared by the requests that wait on one scope. Its channel is closed to wake them.
type alarm struct {
	rung    chan struct{}
	waiters int
}

func newWatch(site store.Site, h *hub.Hub) *watch {
	return &watch{
		site:   site,
		hub:    h,
		turn:   make(chan struct{}, 1),
		pace:   rate.NewLimiter(headReads, 2*headReads),
		alarms: map[wire.Scope]*alarm{},
	}
}

// fresh returns a state that was read after the call began, so a revoked token or a logged batch is never missed.
func (w *watch) fresh(ctx context.Context) (moment, error) {
	asked := time.Now()
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return moment{}, ctx.Err()
	}
	if !w.readAt.After(asked) {
		if err := sleep.For(ctx, w.pace.Reserve().Delay()); err != nil {
			return moment{}, err
		}
		began := time.Now()
		err := w.advance(ctx)
		if ctx.Err() != nil {
			return moment{}, ctx.Err()
		}
		w.readAt = began
		w.err = err
	}
	return w.latest(), w.err
}

func (w *watch) latest() moment {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.now
}

// advance reads the head, updates the cache with the batches since the last read, and wakes those whom they concern.
func (w *watch) advance(ctx context.Context) error {
	head, catalog, err := w.hub.Current(ctx)
	if err != nil {
		return err
	}
	was := w.latest()
	now := moment{head: head, catalog: catalog}
	var batches []store.BatchScopes
	stride := head.Batch - was.head.Batch
	if head.Epoch == was.head.Epoch && stride > 0 && stride <= maxStride && head.LogFrom <= was.head.Batch {
		batches, err = w.site.Log().BatchScopes(ctx, was.head.Batch, head.Batch)
		if err != nil {
			return err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.now = now
	unchanged := head.BatchID == was.head.BatchID && head.Epoch == was.head.Epoch
	continuous := len(batches) > 0 && batches[0].ID == was.head.BatchID && batches[len(batches)-1].ID == head.BatchID
	switch {
	case unchanged:
	case continuous && len(w.tips) < maxTips:
		w.note(batches[1:])
	default:
		w.ids = map[int64]string{head.Batch: head.BatchID}
		w.tips = map[wire.Scope]store.Point{}
		w.ringAll()
	}
	if catalog != was.catalog {
		w.ringAll()
	}
	return nil
}

func (w *watch) note(batches []store.BatchScopes) {
	for _, b := range batches {
		w.ids[b.Batch] = b.ID
		delete(w.ids, b.Batch-maxIDs)
		for _, touched := range b.Scopes {
			for _, scope := range wire.Scope(touched).Prefixes() {
				w.tips[scope] = store.Point{Batch: b.Batch, ID: b.ID}
				w.ring(scope)
			}
		}
	}
}

func (w *watch) ring(scope wire.Scope) {
	if a := w.alarms[scope]; a != nil {
		close(a.rung)
		delete(w.alarms, scope)
	}
}

func (w *watch) ringAll() {
	for scope := range w.alarms {
		w.ring(scope)
	}
}

// learn caches what a page that caught up has shown: the id of the last batch that touched its scope.
func (w *watch) learn(scope wire.Scope, at wire.Cursor, scopeHeadID string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.tips[scope]; !known && w.placed(at) && len(w.tips) < maxTips {
		w.tips[scope] = store.Point{Batch: at.Batch, ID: scopeHeadID}
	}
}

// placed reports whether a cursor is at the end of a cached batch, from which the log can continue.
func (w *watch) placed(c wire.Cursor) bool {
	id, known := w.ids[c.Batch]
	return known && id == c.BatchID && c.Epoch == w.now.head.Epoch && c.Part == 0 && c.Load == nil && c.Batch >= w.now.head.LogFrom
}

// quiet reports whether the cache shows that no batch has touched a scope between a cursor and the returned head.
func (w *watch) quiet(scope wire.Scope, c wire.Cursor) (head store.Head, scopeHeadID string, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	last, known := w.tips[scope]
	return w.now.head, last.ID, known && last.Batch <= c.Batch && w.placed(c)
}

// touched reports whether a batch after this one may have touched a scope.
func (w *watch) touched(scope wire.Scope, after int64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	last, known := w.tips[scope]
	return !known || last.Batch > after
}

// alarm returns a channel that closes when a batch touches a scope, or a revision is applied.
func (w *watch) alarm(scope wire.Scope) (woken <-chan struct{}, cancel func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	a := w.alarms[scope]
	if a == nil {
		a = &alarm{rung: make(chan struct{})}
		w.alarms[scope] = a
	}
	a.waiters++
	if !w.polling {
		w.polling = true
		go w.poll()
	}
	return a.rung, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		a.waiters--
		if a.waiters == 0 && w.alarms[scope] == a {
			delete(w.alarms, scope)
		}
	}
}

// poll keeps up with the head for as long as anyone waits. On a failure it wakes every request, to read for itself.
func (w *watch) poll() {
	for polling := true; polling; {
		waiting, stop := context.WithTimeout(context.Background(), revisionPoll)
		_ = w.hub.Await(waiting, w.latest().head.Batch, headPoll) // the read below reports the same failure
		stop()
		reading, stop := context.WithTimeout(context.Background(), time.Minute)
		_, err := w.fresh(reading)
		stop()

		w.mu.Lock()
		if err != nil {
			w.ringAll()
		}
		polling = len(w.alarms) > 0
		w.polling = polling
		w.mu.Unlock()
	}
}
