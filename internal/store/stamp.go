package store

import (
	"context"
	"time"
)

// Stamp tells a revision from those with its number in other stores.
type Stamp struct {
	UID       string // the site's
	AppliedAt time.Time
}

// Stamp returns that of one of the site's revisions.
func (s Revisions) Stamp(ctx context.Context, number int) (Stamp, error) {
	stamp, err := one[Stamp](ctx, s.pool, `
		SELECT uid, applied_at FROM tidings_store.site JOIN tidings_store.revision ON site = name
		WHERE name = $1 AND number = $2`, s.Name, number)
	return stamp, s.failed(err)
}
