package store

import (
	"context"
	"errors"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

// Head is a hub's state as of the last batch in its log.
type Head struct {
	Hub        int
	Revision   int
	Epoch      string
	Batch      int64
	BatchID    string
	Position   source.Position
	Complete   bool
	Drained    int64   // the last batch that took every change that it saw
	LogFrom    int64   // the log holds the batches after this one
	Horizon    int64   // tombstones after this batch are kept
	HasPending bool    // pending work is due
	Suspended  []int32 // the entities that are paused, or broken and not to be tried yet

	HasReleasedEvents bool       // some waiting events have been released, and no batch has taken them yet
	NextEvent         *time.Time // when the next waiting event is due

	// ServerIdentity changes when the store is restored or fails over, which may undo what came after the batch.
	ServerIdentity string

	Resting []int32 // the entities for which changes may not start a resync yet

	SpoolHead
}

const headQuery = `SELECT * FROM tidings_store.head($1) h, tidings_store.spool_head(h.hub_id)`

// Head returns the hub's current state.
func (h Log) Head(ctx context.Context) (Head, error) {
	head, err := queryOne[Head](ctx, h.pool, headQuery, h.site)
	if errors.Is(err, wire.ErrNotFound) {
		err = ErrNotApplied
	}
	return head, h.wrap(err)
}
