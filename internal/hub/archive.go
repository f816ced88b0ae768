package hub

import (
	"context"
	"time"
)

// archiveStep is the number of rows that one transaction moves or deletes.
const archiveStep = 5000

// MoveChanges moves the notified changes made before a time to the archive table, and counts them.
func (h *Hub) MoveChanges(ctx context.Context, before time.Time) (int, error) {
	head, err := h.Head(ctx)
	if err != nil {
		return 0, err
	}
	// Mark the published batches notified first, or their changes would wait for the next run.
	if _, err := h.MarkNotified(ctx, head.Batch); err != nil {
		return 0, err
	}
	return inSteps(func() (int, error) { return h.source.Archive(ctx, before, archiveStep) })
}

// Pruned counts what Prune deleted.
type Pruned struct {
	Log        int `json:"log"`
	Tombstones int `json:"tombstones"`
	Changes    int `json:"changes"`
}

// Prune deletes what is past its retention at a time. A batch that is not notified stays.
func (h *Hub) Prune(ctx context.Context, now time.Time) (Pruned, error) {
	var pruned Pruned
	_, catalog, err := h.Current(ctx)
	if err != nil {
		return pruned, err
	}
	keep := catalog.Archive
	logBefore := now.Add(-time.Duration(keep.KeepLog))
	removalsBefore := now.Add(-time.Duration(keep.KeepRemovals))
	if err := h.site.Log().Expire(ctx, logBefore, removalsBefore); err != nil {
		return pruned, err
	}
	pruned.Log, err = inSteps(func() (int, error) { return h.site.Log().Prune(ctx, archiveStep) })
	if err != nil {
		return pruned, err
	}
	head, err := h.Head(ctx)
	if err != nil {
		return pruned, err
	}
	for _, e := range catalog.byID {
		if head.Horizon == 0 && e.Expire == 0 {
			continue // nothing can have expired
		}
		deleted, err := h.pruneTombstones(ctx, e)
		pruned.Tombstones += deleted
		if err != nil {
			return pruned, err
		}
	}
	if keep.KeepChanges > 0 {
		pruned.Changes, err = h.pruneArchive(ctx, catalog, now.Add(-time.Duration(keep.KeepChanges)))
	}
	return pruned, err
}

// pruneTombstones deletes an entity's expired tombstones and events, and counts them.
func (h *Hub) pruneTombstones(ctx context.Context, e *Entity) (total int, err error) {
	after := ""
	for {
		next, deleted, err := h.site.Records().PruneTombstones(ctx, e.ID, after, archiveStep)
		if err != nil {
			return total, err
		}
		total += deleted
		if next == "" {
			return total, nil
		}
		after = next
	}
}

// pruneArchive deletes old changes from the source's archive. It keeps the events that are overdue, such as those
// of a paused entity, since a restored store would need them. The source itself keeps those that are not due yet.
func (h *Hub) pruneArchive(ctx context.Context, catalog *Catalog, before time.Time) (int, error) {
	states, err := h.site.Entities().States(ctx)
	if err != nil {
		return 0, err
	}
	for _, state := range states {
		if e := catalog.byName[state.Name]; e != nil && e.Events && state.Deferred > 0 {
			return 0, nil
		}
	}
	before, err = h.site.Events().WaitingSince(ctx, before)
	if err != nil {
		return 0, err
	}
	return inSteps(func() (int, error) { return h.source.Prune(ctx, before, archiveStep) })
}

// inSteps repeats a step until one is not full, and sums their counts.
func inSteps(step func() (int, error)) (total int, err error) {
	for {
		n, err := step()
		total += n
		if err != nil || n < archiveStep {
			return total, err
		}
	}
}
