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

// Scan fixes which committed changes make a batch, reads their records in the same snapshot, and
// stages the result in memory for Transform. For a batch that is in the log already, it reports that batch.
func (h *Hub) Scan(ctx context.Context, number int64) (Scanned, error) {
	s, err := h.scan(ctx, number)
	if errors.Is(err, store.ErrPassed) {
		b, err := h.logged(ctx, number)
		return Scanned{Changes: b.Changes}, err
	}
	if err != nil {
		return Scanned{}, err
	}
	h.stage.Store(s)
	return s.count(), nil
}

// scan fails with store.ErrPassed unless the batch is the next.
func (h *Hub) scan(ctx context.Context, number int64) (*stage, error) {
	head, err := h.Head(ctx)
	var due []store.Pending
	if err == nil && head.HasPending {
		// The definitions must be no older than the work, which may come from a new revision.
		if due, err = h.site.Entities().Pending(ctx, h.limits.Deferred); err == nil {
			head, err = h.Head(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	if head.Batch != number-1 {
		return nil, store.ErrPassed
	}
	catalog, err := h.Catalog(ctx, head)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	s := &stage{ID: store.NewBatchID(now), At: now, After: head, Owed: store.Owed{Broken: map[int32]string{}}}
	if head.Releasing {
		if s.Owed.Released, err = h.site.Events().Released(ctx, head, h.limits.Deferred); err != nil {
			return nil, err
		}
	}
	s.Position, err = h.source.Scan(ctx, catalog.Entities, head.Position, h.limits.Changes, func(changes source.Changes, snap source.Snapshot) error {
		s.Changes, s.Drained = len(changes.List), changes.Drained
		sc := scanner{hub: h, snapshot: snap, head: head, stage: s, room: room{
			keys: h.limits.Changes - len(changes.List), deferred: h.limits.Deferred, bytes: h.limits.Bytes,
		}}
		return sc.scan(ctx, catalog, changes.List, due)
	})
	if errors.Is(err, source.ErrRewound) {
		return s, h.startOver(ctx, head, catalog, s)
	}
	if err != nil {
		return nil, err
	}
	return s, h.dropCancelled(ctx, s)
}

// startOver stages a batch that opens a new epoch and resyncs every entity. The source brings back
// the events and cancellations that the store lacks.
func (h *Hub) startOver(ctx context.Context, head store.Head, catalog *Catalog, s *stage) error {
	// An attempt that others have overtaken holds an old position, which looks the same.
	if now, err := h.Head(ctx); err != nil || now.BatchID != head.BatchID {
		return errors.Join(err, errors.New("another attempt has made this batch"))
	}
	slog.WarnContext(ctx, "starting a new epoch and reading every entity again", "hub", catalog.Name, "cause", source.ErrRewound)
	origin, err := source.Recover(ctx, h.source, catalog.Entities, head.Position)
	if err != nil {
		return err
	}
	*s = stage{ID: s.ID, At: s.At, After: head, Position: origin, Rewound: true}
	for id := range catalog.byID {
		s.Owed.Added = append(s.Owed.Added, store.Pending{Entity: id, Since: head.Batch, Resync: true})
	}
	held, err := h.site.Events().WaitingKeys(ctx)
	if err != nil {
		return err
	}
	s.Owed.Cancelled, err = h.cancelled(ctx, held)
	return err
}
