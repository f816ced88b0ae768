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
	firstSetup := f.setup()
	for {
		view, err := f.permit(q.View)
		if err != nil {
			return wire.Page{}, err
		}
		page, err := f.next(ctx, q, view)
		if err != nil {
			return wire.Page{}, err
		}
		idle := len(page.Messages) == 0 && page.CaughtUp
		if idle && q.Cursor != "" {
			// The consumer lacks nothing up to here, even if batches of other entities have touched its scope.
			q.Cursor = page.Cursor
		}
		if q.Report.Consumer != "" && f.token != "" {
			f.positions.report(f.grant.Name, view.Scope, q)
		}
		page.Setup = f.setup()
		if !idle || q.Wait <= 0 || page.Setup != firstSetup {
			err := f.hideInPage(&page)
			return page, err
		}
		q.Cursor = page.Cursor
		f, err = f.await(ctx, &q, view.Scope, timeout)
		if err != nil {
			return wire.Page{}, err
		}
	}
}

// next reads the store, unless the watcher knows that there is nothing to send.
func (f Feed) next(ctx context.Context, q wire.Query, view wire.View) (wire.Page, error) {
	given, err := wire.ParseCursor(q.Cursor)
	sameGrant := err == nil && given == f.cursorAt(view, given.Epoch, given.Batch, given.BatchID)
	if sameGrant {
		if head, scopeHeadID, ok := f.watcher.untouchedSince(view.Scope, given); ok {
			cursor := f.cursorAt(view, head.Epoch, head.Batch, head.BatchID)
			return wire.Page{Cursor: cursor.String(), CaughtUp: true, Complete: head.Complete, Tip: scopeHeadID}, nil
		}
	}
	page, err := f.read(ctx, q, view)
	if err != nil || !page.CaughtUp {
		return page, err
	}
	at, err := wire.ParseCursor(page.Cursor)
	if err != nil {
		return wire.Page{}, err
	}
	f.watcher.cacheScopeHead(view.Scope, at, page.Tip)
	return page, nil
}

// await blocks until there may be something after a query's cursor, and returns the feed as of then.
// If the timeout comes first, it sets the query's Wait to zero.
func (f Feed) await(ctx context.Context, q *wire.Query, scope wire.Scope, timeout <-chan time.Time) (Feed, error) {
	at, err := wire.ParseCursor(q.Cursor)
	if err != nil {
		return f, err
	}
	woken, cancel := f.watcher.subscribe(scope)
	defer cancel()
	// A batch or a revision from before the subscription wakes nobody, so look for one first.
	now := f.watcher.latest()
	_, _, untouched := f.watcher.untouchedSince(scope, at)
	atHead := now.head.Batch <= at.Batch && now.head.Epoch == f.state.head.Epoch
	if now.catalog == f.state.catalog && (untouched || atHead) {
		select {
		case <-woken:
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
	return f.withState(f.watcher.latest())
}
