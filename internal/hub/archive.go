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
	// A batch that was published a moment ago need not wait a day for lack of its last step.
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
	if err := h.site.Log().Expire(ctx, now.Add(-time.Duration(keep.KeepLog)), now.Add(-time.Duration(keep.KeepRemovals))); err != nil {
		return pruned, err
	}
	if pruned.Log, err = inSteps(func() (int, error) { return h.site.Log().Prune(ctx, archiveStep) }); err != nil {
		return pruned, err
	}
	head, err := h.Head(ctx)
	if err != nil {
		return pruned, err
	}
	for id, e := range catalog.byID {
		for after, more := "", head.Horizon > 0 || e.Expire > 0; more; more = after != "" {
			var deleted int
			if after, deleted, err = h.site.Records().PruneTombstones(ctx, id, after, archiveStep); err != nil {
				return pruned, err
			}
			pruned.Tombstones += deleted
		}
	}
	if keep.KeepChanges > 0 {
		pruned.Changes, err = h.pruneArchive(ctx, catalog, now.Add(-time.Duration(keep.KeepChanges)))
	}
	return pruned, err
}

// pruneArchive stops short of the events that are overdue, as those of a paused entity are, since a
// restored store would need them. The source itself keeps those that are not due yet.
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
	for n := archiveStep; n >= archiveStep && err == nil; total += n {
		n, err = step()
	}
	return total, err
}
