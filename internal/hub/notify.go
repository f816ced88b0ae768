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
// take their changes, and turns their rversions odd.
func (h *Hub) MarkNotified(ctx context.Context, number int64) (Notified, error) {
	var result Notified
	last, err := h.site.Log().Unnotified(ctx, number, true)
	if err == nil {
		if err = h.source.MarkNotified(ctx, last.Number, last.Position); err == nil {
			result.Batches, err = h.site.Log().SetNotified(ctx, last.Number)
		}
	}
	if err != nil && !errors.Is(err, wire.ErrNotFound) {
		return result, err
	}
	result.Locked, err = h.Acknowledge(ctx, number)
	return result, err
}

// Acknowledge turns odd the rversions that a batch published, and some that earlier ones had to
// leave. What it cannot do now stays written down, so it never holds up a batch.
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
			if skipped, err := h.source.Acknowledge(ctx, e.Entity, receipts); err == nil {
				receipts = skipped
			} else {
				slog.WarnContext(ctx, "rversion stays even until the next try", "entity", e.Name, "batch", w.Batch, "error", err)
			}
		}
		kept := store.Receipts{Entity: w.Entity, Batch: w.Batch}
		if left += len(receipts); len(receipts) > 0 {
			kept.Body, _ = json.Marshal(receipts) // they have been JSON before
		}
		if err := h.site.Log().KeepReceipts(ctx, kept); err != nil {
			return left, err
		}
	}
	return left, nil
}
