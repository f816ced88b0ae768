package hub

import (
	"context"
	"errors"
	"log/slog"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// Notified counts what MarkNotified did.
type Notified struct {
	Batches int `json:"batches"`
	Locked  int `json:"locked,omitempty"` // rows whose rversion must wait for another try
}

// MarkNotified tells the source of every published batch up to a number, which lets the archive
// take their changes, and acknowledges their rversions.
func (h *Hub) MarkNotified(ctx context.Context, number int64) (Notified, error) {
	batches, err := h.notifySource(ctx, number)
	if err != nil {
		return Notified{}, err
	}
	locked, err := h.Acknowledge(ctx, number)
	return Notified{Batches: batches, Locked: locked}, err
}

// notifySource marks the published batches up to a number notified, in the source and then in the store, and counts them.
func (h *Hub) notifySource(ctx context.Context, number int64) (int, error) {
	last, err := h.site.Log().LastUnnotified(ctx, number)
	if errors.Is(err, wire.ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	if err := h.source.MarkNotified(ctx, last.Number, last.Position); err != nil {
		return 0, err
	}
	return h.site.Log().SetNotified(ctx, last.Number)
}

// Acknowledge makes odd the rversions that a batch published, and some that earlier batches had to leave even.
// Those that it cannot update now, such as locked rows, stay in the store for another try, so it never blocks a batch.
func (h *Hub) Acknowledge(ctx context.Context, number int64) (left int, err error) {
	waiting, err := h.site.Log().Receipts(ctx, number, 32)
	if len(waiting) == 0 {
		return 0, err
	}
	_, catalog, err := h.Current(ctx)
	if err != nil {
		return 0, err
	}
	for _, w := range waiting {
		var receipts []source.Receipt
		if e := catalog.byID[w.Entity]; e != nil && e.RVersion != "" {
			if err := json.Unmarshal(w.Body, &receipts); err != nil {
				return left, err
			}
			skipped, err := h.source.Acknowledge(ctx, e.Entity, receipts)
			if err != nil {
				slog.WarnContext(ctx, "rversion stays even until the next try", "entity", e.Name, "batch", w.Batch, "error", err)
				skipped = receipts
			}
			receipts = skipped
		}
		kept := store.Receipts{Entity: w.Entity, Batch: w.Batch}
		left += len(receipts)
		if len(receipts) > 0 {
			kept.Body, _ = json.Marshal(receipts) // they have been JSON before
		}
		if err := h.site.Log().UpdateReceipts(ctx, kept); err != nil {
			return left, err
		}
	}
	return left, nil
}
