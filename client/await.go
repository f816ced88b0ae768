package client

import (
	"context"
	"errors"
	"net/url"

	"github.com/tidings/tidings/client/wire"
)

// Await returns once the handlers have taken, and the Checkpoint has saved, all that was committed to
// the source before the call. Any goroutine but a handler's may call it, while Run runs.
func (c *Consumer) Await(ctx context.Context) error {
	barrier, err := c.Feed.Barrier(ctx, c.view())
	for err == nil {
		p, moved := c.standing()
		if p.Cursor != "" && !p.Loading && !p.Unswept {
			if reached, err := c.reached(ctx, p.Cursor, barrier); reached || err != nil {
				return err
			}
		}
		select {
		case <-moved:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// reached asks the feed about a cursor that stands before the barrier, since one does not move at once
// for batches that hold nothing of its view.
func (c *Consumer) reached(ctx context.Context, cursor string, barrier wire.Barrier) (bool, error) {
	for !passed(cursor, barrier) {
		page, err := c.Feed.Page(ctx, wire.Query{View: c.view(), Cursor: cursor, Limit: 1})
		switch {
		case errors.Is(err, wire.ErrGone):
			return false, nil // Run loads afresh
		case err != nil || len(page.Messages) > 0 || page.Loading:
			return false, err
		case page.CaughtUp:
			return true, nil
		}
		cursor = page.Cursor
	}
	return true, nil
}

func passed(cursor string, barrier wire.Barrier) bool {
	at, err := wire.ParseCursor(cursor)
	goal, _ := wire.ParseCursor(barrier.Cursor)
	return err == nil && at.Epoch == goal.Epoch && at.Grant == goal.Grant && at.Passed() >= goal.Batch
}

// Applied returns once a subscriber has applied or parked all that was committed to the source before
// the call. The URL is that of a process that runs the subscriber's config.
func (f HTTPFeed) Applied(ctx context.Context, subscriber string) (wire.Applied, error) {
	return insist[wire.Applied](ctx, f, "/v1/applied/"+url.PathEscape(subscriber), wire.View{})
}
