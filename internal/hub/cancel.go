package hub

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// cancelTimeout bounds how long a cancellation may block batches while it waits for the source.
const cancelTimeout = 5 * time.Second

// CancelEvent drops a waiting event within a scope, or returns wire.ErrNotFound. The source records it
// first, so that no restore of the store brings the event back.
func (h *Hub) CancelEvent(ctx context.Context, within wire.Scope, id string) error {
	keeper, ok := h.source.(source.EventKeeper)
	if !ok {
		return wire.ErrNotFound // no event waits in a relay
	}
	_, catalog, err := h.Current(ctx)
	if err != nil {
		return err
	}
	return h.site.Events().Cancel(ctx, within, id, func(entity string, due time.Time) error {
		e, err := catalog.Entity(entity)
		if err != nil {
			return err
		}
		sourceCtx, stop := context.WithTimeout(ctx, cancelTimeout)
		defer stop()
		if err := keeper.Cancel(sourceCtx, e.Entity, id, due); err != nil {
			return fmt.Errorf("the source must note a cancellation; cancel again once it answers: %w", err)
		}
		return nil
	})
}

// dropCancelled removes cancelled events from a stage. They come back when a restore of the store undoes their cancellation.
func (h *Hub) dropCancelled(ctx context.Context, s *stage) error {
	overdue := slices.DeleteFunc(slices.Clone(s.Events), func(e store.Event) bool { return !e.Scheduled })
	cancelled, err := h.cancelled(ctx, slices.Concat(overdue, s.Pending.Waiting, s.Pending.Released))
	if err != nil || len(cancelled) == 0 {
		return err
	}
	keys := map[string]bool{}
	for _, e := range cancelled {
		keys[e.Key] = true
	}
	isCancelled := func(e store.Event) bool { return keys[e.Key] }
	s.Events = slices.DeleteFunc(s.Events, isCancelled)
	s.Pending.Waiting = slices.DeleteFunc(s.Pending.Waiting, isCancelled)
	s.Pending.Released = slices.DeleteFunc(s.Pending.Released, isCancelled)
	s.Pending.Cancelled = cancelled
	return nil
}

// cancelled returns those among some events whose cancellation the source has recorded.
func (h *Hub) cancelled(ctx context.Context, events []store.Event) ([]store.Event, error) {
	keeper, ok := h.source.(source.EventKeeper)
	if !ok || len(events) == 0 {
		return nil, nil
	}
	byID := make(map[string]store.Event, len(events))
	var ids []string
	for _, e := range events {
		key, err := wire.ParseKey(e.Key)
		if err != nil {
			return nil, err
		}
		byID[key[0]] = e
		ids = append(ids, key[0])
	}
	ids, err := keeper.Cancelled(ctx, ids)
	found := make([]store.Event, len(ids))
	for i, id := range ids {
		found[i] = byID[id]
	}
	return found, err
}
