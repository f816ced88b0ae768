package hub

import (
	"context"
	"sync"
	"time"

	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

const catchUpTimeout = time.Minute // after which a later scan starts again

// catchUps are a relay's waits for the followed hub. They run beside the batches, so that other entities flow.
type catchUps struct {
	mu       sync.Mutex
	byEntity map[int32]*catchUp
}

// catchUp is the wait that precedes one resync.
type catchUp struct {
	resync int64
	done   chan struct{}
	err    error // set before done is closed
}

// awaitCopy returns a *source.BrokenError while a relay must not begin a resync. After a change of the key, or the
// return of an entity, the followed hub sends the records gradually. The resync would remove those that are yet to come.
func (h *Hub) awaitCopy(ctx context.Context, e *Entity, resync *store.Pending) error {
	relay, isRelay := h.source.(source.Copy)
	if !isRelay || resync == nil || len(resync.Body) > 0 {
		return nil
	}
	first, err := h.site.Records().First(ctx, e.ID)
	if err != nil {
		return err
	}
	if _, rekeyed := e.otherKeys[first.Shape]; !rekeyed && !first.Blank {
		return nil
	}
	caughtUp := h.catchUps.poll(ctx, relay, e, resync.ID)
	if !caughtUp {
		return source.Broken("it waits until the followed hub has sent all its records again; if this lasts, see that hub's status")
	}
	return nil
}

// poll reports whether the copy has caught up since a resync was queued. If not, it sees to it that a wait is under way.
func (cs *catchUps) poll(ctx context.Context, relay source.Copy, e *Entity, resync int64) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c := cs.byEntity[e.ID]; c != nil && c.resync == resync {
		select {
		case <-c.done:
			if c.err == nil {
				return true
			}
		default:
			return false
		}
	}
	c := &catchUp{resync: resync, done: make(chan struct{})}
	if cs.byEntity == nil {
		cs.byEntity = map[int32]*catchUp{}
	}
	cs.byEntity[e.ID] = c
	go func() {
		defer close(c.done)
		waiting, stop := context.WithTimeout(context.WithoutCancel(ctx), catchUpTimeout)
		defer stop()
		c.err = relay.CatchUp(waiting, []string{e.Name})
	}()
	return false
}
