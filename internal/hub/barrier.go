package hub

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

const barrierPoll = 25 * time.Millisecond

// Barrier returns the head once the log holds all that was committed to these entities before the
// call, loads included, and what their triggers missed as far as the source's catalog shows it.
// It fails with a *wire.StalledError if one of them is stalled.
func (h *Hub) Barrier(ctx context.Context, entities []string) (store.Head, error) {
	if relay, ok := h.source.(source.Copy); ok && len(entities) > 0 {
		relayed, err := h.awaitUpstream(ctx, relay, entities)
		if err != nil {
			return store.Head{}, err
		}
		entities = relayed
	}
	if err := h.checkCapture(ctx, entities); err != nil {
		return store.Head{}, err
	}
	if err := h.awaitTaken(ctx); err != nil {
		return store.Head{}, err
	}
	taken, err := h.Head(ctx)
	if err != nil {
		return store.Head{}, err
	}
	if err := h.awaitPending(ctx, entities, taken.Batch); err != nil {
		return taken, err
	}
	return h.Head(ctx)
}

// checkCapture looks at the source's catalog, and waits until the entities that evolve have followed their tables.
// It fails if one cannot, or if changes to one of the entities are being missed.
func (h *Hub) checkCapture(ctx context.Context, entities []string) error {
	if len(entities) == 0 {
		return nil
	}
	if err := h.Look(ctx); err != nil {
		return err
	}
	began := time.Now()
	for {
		states, err := h.site.Entities().States(ctx)
		if err != nil {
			return err
		}
		done := true
		for _, e := range states {
			if !slices.Contains(entities, e.Name) {
				continue
			}
			switch {
			case e.Following, e.Obstructed && time.Since(began) < h.limits.StallGrace:
				done = false
			case e.Uncaptured, e.Obstructed:
				return &wire.StalledError{Entity: e.Name, Reason: e.Broken}
			}
		}
		if done {
			return nil
		}
		if err := sleep.For(ctx, 4*barrierPoll); err != nil {
			return err
		}
	}
}

// awaitPending returns once the entities have no work left that was deferred up to a batch.
func (h *Hub) awaitPending(ctx context.Context, entities []string, batch int64) error {
	brokenSince := map[string]time.Time{}
	for {
		states, err := h.site.Entities().States(ctx)
		if err != nil {
			return err
		}
		done := true
		for _, e := range states {
			behind := e.HasPending && e.Since <= batch && slices.Contains(entities, e.Name)
			done = done && !behind
			if !behind || e.Broken == "" {
				delete(brokenSince, e.Name)
				continue
			}
			brokenSince[e.Name] = cmp.Or(brokenSince[e.Name], time.Now())
			if time.Since(brokenSince[e.Name]) >= h.limits.StallGrace {
				return &wire.StalledError{Entity: e.Name, Reason: e.Broken}
			}
		}
		if done {
			return nil
		}
		if err := sleep.For(ctx, 4*barrierPoll); err != nil {
			return err
		}
	}
}

// awaitTaken returns once every change committed before the call is in a batch or stored as pending work.
// That is so when the source and the spool have no backlog, or when a scan that began after the call has taken all that it saw.
func (h *Hub) awaitTaken(ctx context.Context) error {
	if err := h.awaitLog(ctx); err != nil {
		return err
	}
	head, err := h.Head(ctx)
	if err != nil {
		return err
	}
	firstLaterScan := head.Batch + 2 // the next batch's scan may have begun before the call
	for head.Drained < firstLaterScan {
		backlog, err := h.source.Backlog(ctx, head.Position, 1)
		rewound := errors.Is(err, source.ErrRewound) // the next batch starts a new epoch
		if !rewound && (err != nil || backlog.Changes == 0 && !head.HasSpooled()) {
			return err
		}
		if head.HasKept && head.Drained == head.Batch { // no batch may be due, and another would be drained too
			if err := h.site.Spool().RetryKept(ctx, head); err != nil {
				return err
			}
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
