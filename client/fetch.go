package client

import (
	"context"
	"fmt"

	"github.com/tidings/tidings/client/wire"
)

// A delivery joins batches until it has about this much.
const (
	deliveryEntries = 20_000
	deliveryBytes   = 8 << 20
)

// Fetched is a delivery read from the feed.
type Fetched struct {
	wire.Delivery
	CaughtUp bool

	scopeHead string // wire.Page.Tip
	setup     string // wire.Page.Setup
}

// Fetch reads what follows a query's cursor from the feed alone, up to the end of a batch.
func Fetch(ctx context.Context, feed Feed, q wire.Query) (Fetched, error) {
	var f Fetched
	if q.Limit == 0 {
		q.Limit = deliveryEntries
	}
	for {
		page, err := feed.Page(ctx, q)
		if err != nil {
			return f, err
		}
		messages := make([]wire.Message, len(page.Messages))
		for i, payload := range page.Messages {
			messages[i], err = wire.ParseMessage(payload)
			if err != nil {
				return f, fmt.Errorf("the feed sent a message that cannot be read: %w", err)
			}
		}
		cursor, err := wire.ParseCursor(page.Cursor)
		if err != nil {
			return f, err
		}
		if page.Partial && len(page.Batches) > 0 {
			if whole, ok := lastBatchEnd(cursor, page, messages); ok {
				cursor = whole
				messages = messages[:page.Batches[len(page.Batches)-1].End]
				page.Partial = false
			}
		}
		f.Messages = append(f.Messages, messages...)
		if !page.Partial {
			f.Cursor = cursor.String()
			f.Batch = cursor.Batch
			f.Loading = page.Loading
			f.CaughtUp = page.CaughtUp
			f.scopeHead = page.Tip
			f.setup = page.Setup
			return f, resolveRefs(ctx, feed, f.Messages)
		}
		q.Cursor = page.Cursor
		q.Wait = 0
		q.Report = wire.Report{} // the consumer has not applied anything up to this cursor
	}
}

// lastBatchEnd returns the cursor after the last batch that ends in a page. Without it a consumer that is
// far behind would read on for as long as pages happen to end inside batches.
func lastBatchEnd(cursor wire.Cursor, page wire.Page, messages []wire.Message) (wire.Cursor, bool) {
	end := page.Batches[len(page.Batches)-1].End
	if end < 1 || end > len(messages) {
		return cursor, false
	}
	last := messages[end-1]
	cursor.Batch, cursor.BatchID = last.Batch, last.BatchID
	cursor.Part = 0
	return cursor, true
}

// resolveRefs replaces each reference with the body that it stands for.
func resolveRefs(ctx context.Context, feed Feed, messages []wire.Message) error {
	for _, m := range messages {
		for i, e := range m.Entries {
			if e.Ref == "" {
				continue
			}
			body, err := feed.Large(ctx, e.Ref)
			if err != nil {
				return err
			}
			m.Entries[i].Data, m.Entries[i].Old = body.Data, body.Old
			m.Entries[i].Ref = ""
		}
	}
	return nil
}
