package site

import (
	"context"

	"github.com/tidings/tidings/client/wire"
)

// CancelEvent drops a scheduled event within a scope, or returns wire.ErrNotFound.
func (s *Site) CancelEvent(ctx context.Context, within wire.Scope, id string) error {
	if s.Hub == nil {
		return wire.ErrNotFound
	}
	return s.Hub.CancelEvent(ctx, within, id)
}
