package client

import (
	"context"
	"errors"
	"net/url"

	"github.com/tidings/tidings/client/wire"
)

// Await returns once the handlers have processed, and the Checkpoint has saved, all that was committed to
// the source before the call. Any goroutine but a handler's may call it, while Run runs.
func (c *Consumer) Await(ctx context.Context) error {
	barrier, err := c.Feed.Barrier(ctx, c.view())
	if err != nil {
		return err
	}
	for {
		p, changed := c.watchPosition()
		if p.Cursor != "" && !p.Loading && !p.SweepPending {
			reached, err := c.reached(ctx, p.Cursor, barrier)
			if reached || err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// reached reports whether the view has no message between a cursor and a barrier. It asks the feed,
// because a saved cursor does not advance at once over batches that have nothing for the view.
func (c *Consumer) reached(ctx context.Context, cursor string, barrier wire.Barrier) (bool, error) {
	for !passed(cursor, barrier) {
		page, err := c.Feed.Page(ctx, wire.Query{View: c.view(), Cursor: cursor, Limit: 1})
		switch {
		case errors.Is(err, wire.ErrGone):
			return false, nil // Run starts a new load
		case err != nil || len(page.Messages) > 0 || page.Loading:
			return false, err
		case page.CaughtUp:
			return true, nil
		}
		cursor = page.Cursor
	}
	return true, nil
}

// passed reports whether a cursor is at or beyond a barrier of the same epoch and grant.
func passed(cursor string, barrier wire.Barrier) bool {
	at, err := wire.ParseCursor(cursor)
	if err != nil {
		return false
	}
	goal, _ := wire.ParseCursor(barrier.Cursor) // a malformed one has no epoch, and so matches no cursor
	return at.Epoch == goal.Epoch && at.Grant == goal.Grant && at.Passed() >= goal.Batch
}

// Applied returns once a subscriber has applied or parked all that was committed to the source before
// the call. The URL is that of a process that runs the subscriber's config.
func (f HTTPFeed) Applied(ctx context.Context, subscriber string) (wire.Applied, error) {
	return getUntilCaughtUp[wire.Applied](ctx, f, "/v1/applied/"+url.PathEscape(subscriber), wire.View{})
}
