package feed

import (
	"context"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// Page returns the next page, waiting for one with messages as long as the query allows.
func (f Feed) Page(ctx context.Context, q wire.Query) (wire.Page, error) {
	f, err := f.pin(ctx)
	if err != nil {
		return wire.Page{}, err
	}
	timeout := time.After(min(q.Wait, MaxWait))
	for setup := f.setup(); ; {
		view, err := f.permit(q.View)
		if err != nil {
			return wire.Page{}, err
		}
		page, err := f.next(ctx, q, view)
		if err != nil {
			return wire.Page{}, err
		}
		idle := len(page.Messages) == 0 && page.CaughtUp
		if idle && q.Cursor != "" { // the consumer lacks nothing up to here, though batches of other entities may have touched its scope
			q.Cursor = page.Cursor
		}
		if q.Report.Consumer != "" && f.token != "" {
			f.positions.note(f.grant.Name, view.Scope, q)
		}
		if page.Setup = f.setup(); !idle || q.Wait <= 0 || page.Setup != setup {
			return page, f.hideInPage(&page)
		}
		q.Cursor = page.Cursor
		if f, err = f.await(ctx, &q, view.Scope, timeout); err != nil {
			return wire.Page{}, err
		}
	}
}

// next reads the store, unless the watch knows that there is nothing to send.
func (f Feed) next(ctx context.Context, q wire.Query, view wire.View) (wire.Page, error) {
	if given, err := wire.ParseCursor(q.Cursor); err == nil && given == f.cursorAt(given.Epoch, given.Batch, given.BatchID) {
		if head, tip, ok := f.watch.quiet(view.Scope, given); ok {
			return wire.Page{Cursor: f.cursorAt(head.Epoch, head.Batch, head.BatchID).String(), CaughtUp: true, Complete: head.Complete, Tip: tip}, nil
		}
	}
	page, err := f.read(ctx, q, view)
	if at, malformed := wire.ParseCursor(page.Cursor); err == nil && malformed == nil && page.CaughtUp {
		f.watch.learn(view.Scope, at, page.Tip)
	}
	return page, err
}

// await returns the feed as it stands once there may be something after a query's cursor. When the
// time is up first, it takes the wait out of the query.
func (f Feed) await(ctx context.Context, q *wire.Query, scope wire.Scope, timeout <-chan time.Time) (Feed, error) {
	at, err := wire.ParseCursor(q.Cursor)
	if err != nil {
		return f, err
	}
	rung, cancel := f.watch.alarm(scope)
	defer cancel()
	// What happened before the alarm was set does not ring it.
	now := f.watch.latest()
	_, _, quiet := f.watch.quiet(scope, at)
	if now.catalog == f.now.catalog && (quiet || now.head.Batch <= at.Batch && now.head.Epoch == f.now.head.Epoch) {
		select {
		case <-rung:
		case <-timeout:
			q.Wait = 0
		case <-ctx.Done():
			return f, ctx.Err()
		}
	}
	select {
	case <-timeout:
		q.Wait = 0
	default:
	}
	return f.at(f.watch.latest())
}
