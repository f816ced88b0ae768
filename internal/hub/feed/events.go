package feed

import (
	"context"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub/pack"
	"github.com/tidings/tidings/internal/store"
)

// reload starts a load that first sends the events that a cursor has not passed, whatever its history or grant.
func (p *pager) reload(ctx context.Context, from wire.Cursor, pastEvents bool) error {
	shared, err := p.store.SharedBatch(ctx, from)
	if err != nil {
		return err
	}
	if pastEvents {
		shared = 0
	}
	if err := p.startLoad(ctx, liveRecordsOnly); err != nil {
		return err
	}
	p.cursor.Load = new(p.cursor.Load.WithPendingEvents(min(from.EventPosition(), wire.EventSeqAfter(shared))))
	return nil
}

// refuse answers a cursor from which the log cannot continue. The consumer may then start again without a cursor,
// and would miss its unread events. So those are sent first, under cursors that name no grant, and wire.ErrGone follows them.
func (p *pager) refuse(ctx context.Context, from wire.Cursor) error {
	if from.Grant == "" && !hasPendingEvents(from) {
		return wire.ErrGone
	}
	if err := p.reload(ctx, from, false); err != nil {
		return err
	}
	if err := p.fillFromEvents(ctx); err != nil {
		return err
	}
	if len(p.page.Messages) == 0 {
		return wire.ErrGone
	}
	p.cursor.Grant = ""
	p.page.Cursor = p.cursor.String()
	p.page.Loading = true
	return nil
}

// hasPendingEvents reports whether a cursor's load has events to send before its records.
func hasPendingEvents(c wire.Cursor) bool {
	if c.Load == nil {
		return false
	}
	_, pending := c.Load.PendingEvents()
	return pending
}

// fillFromEvents sends the next of a load's pending events, up to the batch at which the load began.
func (p *pager) fillFromEvents(ctx context.Context) error {
	names := map[int32]string{}
	var ids, shared []int32
	for _, name := range p.view.Entities {
		e, err := p.catalog.Entity(name)
		if err != nil {
			return err
		}
		if e.Events {
			names[e.ID] = name
			ids = append(ids, e.ID)
		}
		if e.Shared {
			shared = append(shared, e.ID)
		}
	}
	load := *p.cursor.Load
	after, _ := load.PendingEvents()
	events, more, err := p.store.Events(ctx, ids, shared, p.view.Scope, after, wire.EventSeqAfter(p.cursor.Batch), p.budget)
	if err != nil {
		return err
	}
	load.Key = ""
	if more {
		load = load.WithPendingEvents(events[len(events)-1].Sequence)
	}
	p.cursor.Load = &load

	for len(events) > 0 {
		n := 1
		for n < len(events) && events[n].Entity == events[0].Entity {
			n++
		}
		p.addRecords(names[events[0].Entity], events[:n])
		events = events[n:]
	}
	return nil
}

// addRecords adds the messages of a load.
func (p *pager) addRecords(entity string, records []*store.Record) {
	head := p.store.Head
	header := wire.Header{V: wire.Version, Hub: p.catalog.Name, Epoch: head.Epoch, Batch: head.Batch, Entity: entity}
	for _, m := range pack.Messages(header, records) {
		p.add(m.Body, m.Entries, m.Size)
	}
}
