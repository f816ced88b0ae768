package hub

import (
	"context"
	"errors"
	"slices"

	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// Backlog counts up to limit changes after a head, in the work table and the spool.
func (h *Hub) Backlog(ctx context.Context, head store.Head, limit int) (source.Backlog, error) {
	backlog, err := h.workTableBacklog(ctx, head, limit)
	if err != nil {
		return backlog, err
	}
	spooled, err := h.spoolBacklog(ctx, head)
	if err != nil || spooled.Changes == 0 {
		return backlog, err
	}
	if backlog.Changes == 0 || spooled.Oldest.Before(backlog.Oldest) {
		backlog.Oldest = spooled.Oldest
	}
	backlog.Changes = min(backlog.Changes+spooled.Changes, limit)
	return backlog, nil
}

// workTableBacklog asks the source. If the hub makes a batch meanwhile, the source may report the old position as a
// restore (ErrRewound), so it is asked again with the latest head.
func (h *Hub) workTableBacklog(ctx context.Context, head store.Head, limit int) (source.Backlog, error) {
	for {
		backlog, err := h.source.Backlog(ctx, head.Position, limit)
		if !errors.Is(err, source.ErrRewound) {
			return backlog, err
		}
		asked := head.Position
		head, err = h.Head(ctx)
		if err != nil {
			return source.Backlog{}, err
		}
		if slices.Equal(head.Position, asked) {
			return source.Backlog{}, source.ErrRewound
		}
	}
}

// Copy returns the source of a relay. It reports false for any other hub.
func (h *Hub) Copy() (source.Copy, bool) {
	relay, ok := h.source.(source.Copy)
	return relay, ok
}
