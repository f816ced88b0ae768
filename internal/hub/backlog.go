package hub

import (
	"context"
	"errors"
	"slices"

	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// Backlog counts up to limit changes after a head. If the hub makes a batch meanwhile, the source may report the old
// position as a restore (ErrRewound), so it is asked again with the latest head.
func (h *Hub) Backlog(ctx context.Context, head store.Head, limit int) (source.Backlog, error) {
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
