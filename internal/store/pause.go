package store

import (
	"context"
	"errors"

	"github.com/tidings/tidings/client/wire"
)

// DesiredState is what running processes follow.
type DesiredState struct {
	Revision int
	Paused   []string // subscribers
}

// DesiredState returns the latest revision's number, and who is paused.
func (s Site) DesiredState(ctx context.Context) (DesiredState, error) {
	orders, err := one[DesiredState](ctx, s.pool, `SELECT revision, paused FROM tidings_store.site WHERE name = $1`, s.Name)
	if errors.Is(err, wire.ErrNotFound) {
		err = ErrNotApplied
	}
	return orders, s.failed(err)
}

// PauseSubscriber pauses or resumes a subscriber.
func (s Site) PauseSubscriber(ctx context.Context, name string, paused bool) error {
	_, err := s.pool.Exec(ctx, `
		UPDATE tidings_store.site SET paused = array_remove(paused, $2) || CASE WHEN $3 THEN ARRAY[$2] END WHERE name = $1`, s.Name, name, paused)
	return s.failed(err)
}

// SetPaused pauses or resumes an entity. While it is paused its changes are put off, and none is lost.
func (s Entities) SetPaused(ctx context.Context, entity int32, paused bool) error {
	_, err := s.pool.Exec(ctx, `UPDATE tidings_store.entity SET paused = $2 WHERE id = $1`, entity, paused)
	return s.failed(err)
}
