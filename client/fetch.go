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

	tip, setup string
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
			if messages[i], err = wire.ParseMessage(payload); err != nil {
				return f, fmt.Errorf("the feed sent a message that cannot be read: %w", err)
			}
		}
		cursor, err := wire.ParseCursor(page.Cursor)
		if err != nil {
			return f, err
		}
		if page.Partial && len(page.Batches) > 0 {
			if whole, ok := cutBack(cursor, page, messages); ok {
				cursor, messages, page.Partial = whole, messages[:page.Batches[len(page.Batches)-1].End], false
			}
		}
		if f.Messages = append(f.Messages, messages...); !page.Partial {
			f.Cursor, f.Batch, f.Loading, f.CaughtUp, f.tip = cursor.String(), cursor.Batch, page.Loading, page.CaughtUp, page.Tip
			f.setup = page.Setup
			return f, resolve(ctx, feed, f.Messages)
		}
		q.Cursor, q.Wait, q.Report = page.Cursor, 0, wire.Report{}
	}
}

// cutBack returns the cursor after the last batch that ends in a page. Without it a consumer that is
// far behind would read on for as long as pages happen to end inside batches.
func cutBack(cursor wire.Cursor, page wire.Page, messages []wire.Message) (wire.Cursor, bool) {
	end := page.Batches[len(page.Batches)-1].End
	if end < 1 || end > len(messages) {
		return cursor, false
	}
	cursor.Batch, cursor.BatchID, cursor.Part = messages[end-1].Batch, messages[end-1].BatchID, 0
	return cursor, true
}

// resolve replaces each reference with the body that it stands for.
func resolve(ctx context.Context, feed Feed, messages []wire.Message) error {
	for _, m := range messages {
		for i, e := range m.Entries {
			if e.Ref == "" {
				continue
			}
			body, err := feed.Large(ctx, e.Ref)
			if err != nil {
				return err
			}
			m.Entries[i].Data, m.Entries[i].Old, m.Entries[i].Ref = body.Data, body.Old, ""
		}
	}
	return nil
}
