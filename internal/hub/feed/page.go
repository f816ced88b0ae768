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

	given    wire.Cursor // the request's cursor
	cursor   wire.Cursor // how far the page has come
	complete bool        // whether the cursor's batch is complete
	page     wire.Page
}

// read returns the page that follows a query's cursor, in a view that has been permitted.
func (f Feed) read(ctx context.Context, q wire.Query, view wire.View) (wire.Page, error) {
	budget := store.Budget{Entries: min(cmp.Or(q.Limit, DefaultLimit), MaxLimit), Bytes: maxPageBytes}
	p := pager{feed: f, catalog: f.state.catalog, view: view, budget: budget}
	if q.Cursor != "" {
		given, err := wire.ParseCursor(q.Cursor)
		if err != nil {
			return wire.Page{}, err
		}
		p.given = given
	}
	err := f.site.View(ctx, func(v *store.View) error {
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

// start sets the cursor at which the page begins. It returns wire.ErrGone if the store cannot continue from the request's.
func (p *pager) start(ctx context.Context, q wire.Query) error {
	head := p.store.Head
	given := p.given
	switch {
	case given.AsksReload():
		return p.reload(ctx, given, q.PastEvents)
	case q.Cursor != "":
		p.cursor = given
		if err := p.moveTo(ctx, given.Batch, given.Part); err != nil {
			return err
		}
		if p.cursor != given || given.Load != nil && given.Load.Order != wire.LoadOrder(p.view.Entities) {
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
		return p.startLoad(ctx, liveRecordsOnly)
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

// liveRecordsOnly is the Since of a load that sends neither tombstones nor past events.
const liveRecordsOnly = -1

// startLoad begins a load of the records that changed after a batch.
func (p *pager) startLoad(ctx context.Context, since int64) error {
	p.cursor.Load = &wire.Load{Since: since, Order: wire.LoadOrder(p.view.Entities)}
	return p.moveTo(ctx, p.store.Head.Batch, 0)
}

func (p *pager) moveTo(ctx context.Context, batch int64, part int) error {
	ref, err := p.store.BatchRef(ctx, batch)
	if errors.Is(err, wire.ErrNotFound) {
		return wire.ErrGone
	}
	if err != nil {
		return err
	}
	cursor := p.feed.cursorAt(p.view, p.store.Head.Epoch, batch, ref.ID)
	cursor.Part = part
	cursor.Load = p.cursor.Load
	p.cursor = cursor
	p.complete = ref.Complete
	return nil
}

// fill adds pending events, then the log, then records, until the budget is spent.
func (p *pager) fill(ctx context.Context) error {
	if hasPendingEvents(p.cursor) { // they are older than any in the log
		if err := p.fillFromEvents(ctx); err != nil {
			return err
		}
		if len(p.page.Messages) > 0 {
			p.page.Cursor = p.cursor.String()
			p.page.Loading = true
			return nil
		}
	}
	head := p.store.Head.Batch
	scopeHead, err := p.store.ScopeHead(ctx, p.view.Scope)
	if err != nil {
		return err
	}
	if scopeHead.Batch <= p.cursor.Passed() {
		err = p.moveTo(ctx, head, 0)
	} else {
		err = p.fillFromLog(ctx, min(head, p.cursor.Passed()+maxPageBatches))
	}
	if err != nil {
		return err
	}
	atHead := p.cursor.Passed() == head
	for atHead && p.cursor.Load != nil && p.budget.Entries > 0 && p.budget.Bytes > 0 {
		if err := p.fillFromRecords(ctx); err != nil {
			return err
		}
	}
	p.page.Cursor = p.cursor.String()
	p.page.Partial = p.cursor.Part > 0
	p.page.Loading = p.cursor.Load != nil
	p.page.Complete = p.complete && !p.page.Partial && !p.page.Loading
	p.page.CaughtUp = atHead && !p.page.Loading
	if p.page.CaughtUp {
		p.page.Tip = scopeHead.ID
	}
	return nil
}

func (p *pager) fillFromLog(ctx context.Context, last int64) error {
	shared := p.catalog.SharedAmong(p.view.Entities)
	messages, err := p.store.Messages(ctx, p.view, shared, p.cursor.Passed()+1, p.cursor.Part, last, p.budget)
	if err != nil {
		return err
	}
	if len(messages) > 0 {
		p.page.Made = messages[0].ScannedAt.UTC()
	}
	for i, m := range messages {
		if m.Body == nil { // past the budget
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
	after := &store.Record{Scope: load.Scope, Key: load.Key}
	records, last, err := p.store.Records(ctx, e.ID, p.view.Scope, e.Shared, after, load.Since, p.budget)
	if err != nil {
		return err
	}
	p.addRecords(e.Name, records)
	if last == nil {
		load.Entity++
		load.Scope, load.Key = "", ""
	} else {
		load.Scope, load.Key = last.Scope, last.Key
	}
	if load.Key != "" {
		p.budget = store.Budget{} // the page is full
	}
	p.cursor.Load = &load
	if load.Entity == len(p.view.Entities) {
		p.cursor.Load = nil
	}
	return nil
}

func (p *pager) add(message []byte, entries, size int) {
	p.page.Messages = append(p.page.Messages, message)
	p.budget.Entries -= entries
	p.budget.Bytes -= size
}
