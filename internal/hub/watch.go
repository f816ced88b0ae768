package hub

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// The pause between looks grows with their cost, so that they take a small share of the time.
const (
	minLookPause  = 3 * time.Second
	maxLookPause  = 20 * time.Second
	lookPauseRate = 200 // times the duration of a look
)

// looks is what a process remembers of its looks at the source's catalog.
type looks struct {
	running chan struct{} // locked during a look
	began   time.Time     // of the last look that succeeded; guarded by running
	resync  atomic.Int64  // the id of the newest resync that a look has preceded
	took    atomic.Int64  // the duration of Watch's last look
}

// Watch takes one look at the source's catalog, and pauses until the next is due.
func (h *Hub) Watch(ctx context.Context) error {
	began := time.Now()
	if err := h.Look(ctx); err != nil {
		return err
	}
	took := time.Since(began)
	previous := time.Duration(h.looks.took.Swap(int64(took)))
	cost := min(took, previous) // one slow look says more about the moment than about the catalog
	return sleep.For(ctx, min(max(cost*lookPauseRate, minLookPause), maxLookPause))
}

// Look compares the source's catalog with the stored stamps. It queues a resync of each entity whose triggers may have
// missed changes, and stalls each whose capture has a fault. Callers share a look that began after they all called.
func (h *Hub) Look(ctx context.Context) error {
	stamper, ok := h.source.(source.Stamper)
	if !ok {
		return nil
	}
	called := time.Now()
	select {
	case h.looks.running <- struct{}{}:
		defer func() { <-h.looks.running }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for !h.looks.began.After(called) {
		began := time.Now()
		err := h.compareStamps(ctx, stamper)
		if errors.Is(err, store.ErrStaleStamps) {
			continue
		}
		if err != nil {
			return err
		}
		h.looks.began = began
	}
	return nil
}

// compareStamps reads the store before the source, so that a slow process cannot replace a later stamp with its own.
func (h *Hub) compareStamps(ctx context.Context, stamper source.Stamper) error {
	_, catalog, err := h.Current(ctx)
	if err != nil {
		return err
	}
	if source.OpenedForOther(h.source, catalog.Capture) { // it would take the old capture's removal for a fault
		return nil
	}
	stored, err := h.site.Entities().StampDigests(ctx)
	if err != nil {
		return err
	}
	if maintainer, ok := h.source.(source.Maintainer); ok {
		if err := maintainer.Maintain(ctx, catalog.Entities); err != nil {
			slog.DebugContext(ctx, "capture could not follow the source's tables", "error", err) // the stamps have the fault
		}
	}
	stamps, err := stamper.Stamps(ctx, catalog.Entities)
	if err != nil {
		return err
	}
	changed := map[string]source.Stamp{}
	for name, stamp := range stamps {
		if stamp.Digest() != stored[name] {
			changed[name] = stamp
		}
	}
	if len(changed) == 0 {
		return nil
	}
	missed, err := h.site.Entities().SaveStamps(ctx, store.StampUpdate{Revision: catalog.Revision, Before: stored, Changed: changed})
	if err != nil {
		return err
	}
	if len(missed) > 0 {
		slog.InfoContext(ctx, "reading entities again, as their tables or triggers changed", "hub", catalog.Name, "entities", missed)
	}
	return nil
}

// lookBeforeResync looks before a queued resync reads its first page, and reports whether it did. A load, or the resync after
// a repair of capture, then begins after its entity's new stamp, which would otherwise cause another.
func (h *Hub) lookBeforeResync(ctx context.Context, due []store.Pending) bool {
	var newest int64
	for _, p := range due {
		if p.Resync && len(p.Body) == 0 {
			newest = max(newest, p.ID)
		}
	}
	if newest <= h.looks.resync.Load() {
		return false
	}
	h.looks.resync.Store(newest)
	_ = h.Look(ctx) // Watch repeats a look that fails, and reports it
	return true
}
