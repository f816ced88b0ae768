package hub

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// Scanned counts what Scan staged. A Transform that scans again may find more.
type Scanned struct {
	Changes int `json:"changes"`
	Records int `json:"records"`
}

// Scan decides which committed changes make a batch, reads their records in the same snapshot, and
// stages the result in memory for Transform. For a batch that is in the log already, it reports that batch.
func (h *Hub) Scan(ctx context.Context, number int64) (Scanned, error) {
	s, err := h.scan(ctx, number)
	if errors.Is(err, store.ErrNotNextBatch) {
		b, err := h.loggedBatch(ctx, number)
		return Scanned{Changes: b.Changes}, err
	}
	if err != nil {
		return Scanned{}, err
	}
	h.stage.Store(s)
	return s.count(), nil
}

// scan fails with store.ErrNotNextBatch unless the batch is the next.
func (h *Hub) scan(ctx context.Context, number int64) (*stage, error) {
	head, due, err := h.headAndPending(ctx)
	if err != nil {
		return nil, err
	}
	looked := h.lookBeforeResync(ctx, due)
	if looked { // which may have changed the pending work
		head, due, err = h.headAndPending(ctx)
	}
	if err != nil {
		return nil, err
	}
	if head.Batch != number-1 {
		return nil, store.ErrNotNextBatch
	}
	if s := h.takeReadAhead(ctx, head, due); s != nil {
		return s, nil
	}
	s, err := h.scanAfter(ctx, head, due, nil)
	if errors.Is(err, source.ErrRewound) {
		return h.startNewEpoch(ctx, head)
	}
	return s, err
}

// scanAfter stages the batch that follows a head.
func (h *Hub) scanAfter(ctx context.Context, head store.Head, due []store.Pending, uncommitted map[int32]bool) (*stage, error) {
	catalog, err := h.Catalog(ctx, head)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	s := &stage{ID: store.NewBatchID(now), At: now, After: head, Pending: store.PendingUpdate{Broken: map[int32]string{}}}
	if head.HasReleasedEvents {
		s.Pending.Released, err = h.site.Events().Released(ctx, head, h.limits.Deferred)
		if err != nil {
			return nil, err
		}
	}
	read := func(changes source.Changes, snap source.Snapshot) error {
		changes, err := h.addSpooled(ctx, catalog, s, changes, snap)
		if err != nil {
			return err
		}
		s.Changes = len(changes.List)
		s.Drained = changes.Drained
		left := capacity{keys: h.limits.Changes - len(changes.List), deferred: h.limits.Deferred, bytes: h.limits.Bytes}
		sc := scanner{hub: h, snapshot: snap, head: head, uncommitted: uncommitted, stage: s, capacity: left}
		return sc.scan(ctx, catalog, changes.List, due)
	}
	s.Position, err = h.source.Scan(ctx, catalog.Entities, head.Position, h.limits.Changes, read)
	if err != nil {
		return nil, err
	}
	return s, h.dropCancelled(ctx, s)
}

// headAndPending returns the head, and the pending work that is due.
func (h *Hub) headAndPending(ctx context.Context) (store.Head, []store.Pending, error) {
	head, err := h.Head(ctx)
	if err != nil || !head.HasPending {
		return head, nil, err
	}
	due, err := h.site.Entities().Pending(ctx, h.limits.Deferred)
	if err != nil {
		return head, nil, err
	}
	// The work may come from a revision that was applied just now, and the head must be no older than that.
	head, err = h.Head(ctx)
	return head, due, err
}

// startNewEpoch stages a batch that opens a new epoch and resyncs every entity. The source queues again
// the events and cancellations that the store lacks.
func (h *Hub) startNewEpoch(ctx context.Context, head store.Head) (*stage, error) {
	// An attempt that others have overtaken has an old position, which the source also reports as a rewind.
	if now, err := h.Head(ctx); err != nil || now.BatchID != head.BatchID {
		return nil, errors.Join(err, errors.New("another attempt has made this batch"))
	}
	catalog, err := h.Catalog(ctx, head)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	slog.WarnContext(ctx, "starting a new epoch and reading every entity again", "hub", catalog.Name, "cause", source.ErrRewound)
	origin, err := source.Recover(ctx, h.source, catalog.Entities, head.Position)
	if err != nil {
		return nil, err
	}
	s := &stage{ID: store.NewBatchID(began), At: began, After: head, Position: origin, Rewound: true, Spool: store.SpoolUpdate{Reset: true}}
	for id := range catalog.byID {
		s.Pending.Added = append(s.Pending.Added, store.Pending{Entity: id, Since: head.Batch, Resync: true})
	}
	waiting, err := h.site.Events().WaitingKeys(ctx)
	if err != nil {
		return nil, err
	}
	s.Pending.Cancelled, err = h.cancelled(ctx, waiting)
	return s, err
}
