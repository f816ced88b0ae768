package feed

import (
	"cmp"
	"context"
	"errors"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/store"
)

// pager builds one page from one instant of the store. It sends the log first, and current records
// only once the log is at its head, so a consumer never sees a record go back in time.
type pager struct {
	feed    Feed
	store   *store.View
	catalog *hub.Catalog
	view    wire.View
	budget  store.Budget

	given    wire.Cursor // where the reader stood
	cursor   wire.Cursor
	complete bool // of the cursor's batch
	page     wire.Page
}

// read returns the page that follows a query's cursor, in a view that has been permitted.
func (f Feed) read(ctx context.Context, q wire.Query, view wire.View) (_ wire.Page, err error) {
	p := pager{feed: f, catalog: f.now.catalog, view: view, budget: store.Budget{Entries: min(cmp.Or(q.Limit, DefaultLimit), MaxLimit), Bytes: maxPageBytes}}
	if q.Cursor != "" {
		if p.given, err = wire.ParseCursor(q.Cursor); err != nil {
			return wire.Page{}, err
		}
	}
	err = f.site.View(ctx, func(v *store.View) error {
		p.store = v
		err := p.start(ctx, q)
		if errors.Is(err, wire.ErrGone) {
			return p.refuse(ctx, p.given)
		}
		if err != nil {
			return err
		}
		return p.fill(ctx)
	})
	return p.page, err
}

// start places the cursor, or finds that it has no place in this history.
func (p *pager) start(ctx context.Context, q wire.Query) error {
	head, given := p.store.Head, p.given
	switch {
	case given.AsksReload():
		return p.reload(ctx, given, q.PastEvents)
	case q.Cursor != "":
		p.cursor = given
		if err := p.moveTo(ctx, given.Batch, given.Part); err != nil {
			return err
		}
		if p.cursor != given || given.Load != nil && given.Load.Order != fingerprint(p.view.Entities) {
			return wire.ErrGone
		}
	case !q.Since.IsZero():
		before, err := p.store.Before(ctx, q.Since)
		if err != nil {
			return err
		}
		if err := p.moveTo(ctx, before, 0); err != nil {
			return err
		}
		p.given = p.cursor
	case q.PastEvents:
		return p.startLoad(ctx, 0)
	default:
		return p.startLoad(ctx, -1)
	}
	switch passed := p.cursor.Passed(); {
	case passed >= head.LogFrom:
		return nil
	case passed < head.Horizon || p.cursor.Load != nil:
		return wire.ErrGone
	default:
		return p.startLoad(ctx, passed)
	}
}

func (p *pager) startLoad(ctx context.Context, since int64) error {
	p.cursor.Load = &wire.Load{Since: since, Order: fingerprint(p.view.Entities)}
	return p.moveTo(ctx, p.store.Head.Batch, 0)
}

func (p *pager) moveTo(ctx context.Context, batch int64, part int) error {
	point, err := p.store.Point(ctx, batch)
	if errors.Is(err, wire.ErrNotFound) {
		return wire.ErrGone
	}
	load := p.cursor.Load
	p.cursor, p.complete = p.feed.cursorAt(p.store.Head.Epoch, batch, point.ID), point.Complete
	p.cursor.Part, p.cursor.Load = part, load
	return err
}

func (p *pager) fill(ctx context.Context) error {
	if owesEvents(p.cursor) { // they are older than any in the log
		if err := p.fillFromEvents(ctx); err != nil {
			return err
		}
		if len(p.page.Messages) > 0 {
			p.page.Cursor, p.page.Loading = p.cursor.String(), true
			return nil
		}
	}
	head := p.store.Head.Batch
	tip, err := p.store.Tip(ctx, p.view.Scope)
	if err != nil {
		return err
	}
	if tip.Batch <= p.cursor.Passed() {
		err = p.moveTo(ctx, head, 0)
	} else {
		err = p.fillFromLog(ctx, min(head, p.cursor.Passed()+maxPageBatches))
	}
	for err == nil && p.cursor.Passed() == head && p.cursor.Load != nil && p.budget.Entries > 0 && p.budget.Bytes > 0 {
		err = p.fillFromRecords(ctx)
	}
	p.page.Cursor, p.page.Partial, p.page.Loading = p.cursor.String(), p.cursor.Part > 0, p.cursor.Load != nil
	p.page.Complete = p.complete && !p.page.Partial && !p.page.Loading
	if p.page.CaughtUp = p.cursor.Passed() == head && !p.page.Loading; p.page.CaughtUp {
		p.page.Tip = tip.ID
	}
	return err
}

func (p *pager) fillFromLog(ctx context.Context, last int64) error {
	messages, err := p.store.Messages(ctx, p.view, p.cursor.Passed()+1, p.cursor.Part, last, p.budget)
	if err != nil {
		return err
	}
	if len(messages) > 0 {
		p.page.Made = messages[0].Made.UTC()
	}
	for i, m := range messages {
		if m.Body == nil {
			if before := messages[i-1]; before.Batch == m.Batch {
				return p.moveTo(ctx, m.Batch, before.Part)
			}
			return p.moveTo(ctx, m.Batch-1, 0)
		}
		p.add(m.Body, m.Entries, m.Size)
		if i == len(messages)-1 || messages[i+1].Batch != m.Batch {
			p.page.Batches = append(p.page.Batches, wire.BatchEnd{Batch: m.Batch, Complete: m.Complete, End: len(p.page.Messages)})
		}
	}
	return p.moveTo(ctx, last, 0)
}

// fillFromRecords takes the load one step further.
func (p *pager) fillFromRecords(ctx context.Context) error {
	load := *p.cursor.Load
	if load.Entity >= len(p.view.Entities) {
		p.cursor.Load = nil
		return nil
	}
	e, err := p.catalog.Entity(p.view.Entities[load.Entity])
	if err != nil {
		return err
	}
	if e.Events && load.Since < 0 {
		load.Entity++
		p.cursor.Load = &load
		return nil
	}
	var after *store.Record
	if load.Key != "" {
		after = &store.Record{Scope: load.Scope, Key: load.Key}
	}
	records, last, err := p.store.Records(ctx, e.ID, p.view.Scope, after, load.Since, p.budget)
	p.addRecords(e.Name, records)
	if last == nil {
		load.Entity, load.Scope, load.Key = load.Entity+1, "", ""
	} else {
		load.Scope, load.Key, p.budget = last.Scope, last.Key, store.Budget{}
	}
	if p.cursor.Load = &load; load.Entity == len(p.view.Entities) {
		p.cursor.Load = nil
	}
	return err
}

func (p *pager) add(message []byte, entries, size int) {
	p.page.Messages = append(p.page.Messages, message)
	p.budget.Entries -= entries
	p.budget.Bytes -= size
}
