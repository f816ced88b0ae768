package client

import (
	"context"
	"errors"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// Lag says how far a cursor is behind its hub.
type Lag struct {
	Loading bool      // a load is under way or due
	Through int64     // the last batch before the first that has something for the view
	Since   time.Time // when that first batch was made; zero if there is none
}

// Reached reports whether nothing is missing up to a batch.
func (l Lag) Reached(batch int64) bool { return !l.Loading && (l.Through >= batch || l.Since.IsZero()) }

// Peek asks a feed what follows a cursor.
func Peek(ctx context.Context, feed Feed, view wire.View, cursor string) (Lag, error) {
	q := wire.Query{View: view, Cursor: cursor, Limit: 1}
	for {
		page, err := feed.Page(ctx, q)
		switch {
		case page.Loading || errors.Is(err, wire.ErrGone) || len(page.Messages) > 0 && page.Made.IsZero():
			return Lag{Loading: true}, nil
		case err != nil:
			return Lag{}, err
		case len(page.Messages) > 0:
			next, err := wire.ParseMessage(page.Messages[0])
			return Lag{Through: next.Batch - 1, Since: page.Made}, err
		case page.CaughtUp:
			at, err := wire.ParseCursor(page.Cursor)
			return Lag{Through: at.Batch}, err
		}
		q.Cursor = page.Cursor
	}
}
