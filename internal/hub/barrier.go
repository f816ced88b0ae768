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
	if err != nil {
		return store.Head{}, err
	}
	behind := func(e store.EntityState) bool {
		return e.HasPending && e.Since <= taken.Batch && slices.Contains(entities, e.Name)
	}
	for {
		states, err := h.site.Entities().States(ctx)
		if err != nil {
			return taken, err
		}
		if !slices.ContainsFunc(states, behind) {
			return h.Head(ctx)
		}
		if err := sleep.For(ctx, 4*barrierPoll); err != nil {
			return taken, err
		}
	}
}

// awaitTaken returns once every change committed before the call is in a batch or stored as pending work.
// That is so when the source has no backlog, or when a scan that began after the call has taken all that it saw.
func (h *Hub) awaitTaken(ctx context.Context) error {
	head, err := h.Head(ctx)
	if err != nil {
		return err
	}
	firstLaterScan := head.Batch + 2 // the next batch's scan may have begun before the call
	for head.Drained < firstLaterScan {
		backlog, err := h.source.Backlog(ctx, head.Position, 1)
		rewound := errors.Is(err, source.ErrRewound) // the next batch starts a new epoch
		if !rewound && (err != nil || backlog.Changes == 0) {
			return err
		}
		if err := h.Await(ctx, head.Batch, barrierPoll); err != nil {
			return err
		}
		head, err = h.Head(ctx)
		if err != nil {
			return err
		}
	}
	return nil
}
