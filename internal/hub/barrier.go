package hub

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

const barrierPoll = 25 * time.Millisecond

// Barrier returns the head once the log holds all that was committed to these entities before the
// call, loads included.
func (h *Hub) Barrier(ctx context.Context, entities []string) (store.Head, error) {
	if relay, ok := h.source.(source.Copy); ok && len(entities) > 0 {
		if err := relay.CatchUp(ctx, entities); err != nil {
			return store.Head{}, err
		}
	}
	if err := h.awaitTaken(ctx); err != nil {
		return store.Head{}, err
	}
	taken, err := h.Head(ctx)
	for err == nil {
		var states []store.EntityState
		if states, err = h.site.Entities().States(ctx); err != nil {
			break
		}
		if !slices.ContainsFunc(states, func(e store.EntityState) bool {
			return e.Owed && e.Since <= taken.Batch && slices.Contains(entities, e.Name)
		}) {
			return h.Head(ctx)
		}
		err = sleep.For(ctx, 4*barrierPoll)
	}
	return taken, err
}

// awaitTaken returns once every change committed before the call is in a batch or written down as
// pending: when none waits, or a scan that began after the call has taken all that it saw. The scan
// of the very next batch may have begun before.
func (h *Hub) awaitTaken(ctx context.Context) error {
	head, err := h.Head(ctx)
	for later := head.Batch + 2; err == nil && head.Drained < later; {
		var backlog source.Backlog
		backlog, err = h.source.Backlog(ctx, head.Position, 1)
		if !errors.Is(err, source.ErrRewound) && (err != nil || backlog.Changes == 0) {
			break
		}
		if err = h.Await(ctx, head.Batch, barrierPoll); err == nil {
			head, err = h.Head(ctx)
		}
	}
	return err
}
