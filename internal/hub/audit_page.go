package hub

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// An audit walks an entity as a resync does, but beside the batches. It only notes the records that seem to differ, as
// suspects. A batch reads those again, and so tells a write that left no trace from a change that was on its way.
const (
	auditRestFactor = 19                     // a paced page is followed by a rest, which makes the audit's share of time 5%
	auditPageTime   = 250 * time.Millisecond // what the size of pages is fitted to
	minAuditPage    = 100
	maxAuditPage    = 5000
	auditLease      = 15 * time.Second // after which another process may take over a page
	saveTimeout     = 5 * time.Second
)

// auditProgress is how far a pass over an entity has come.
type auditProgress struct {
	Schema string         `json:"schema"` // a pass starts again when the entity's shape changes
	At     resyncProgress `json:"at"`
	Tally  keyTally       `json:"tally"`
	Size   int            `json:"size"` // of the next page
	Read   bool           `json:"read"` // every key has been read
}

// auditPage audits a page that has been claimed, and returns how long to rest. An entity that cannot be read
// gives a *wire.StalledError.
func (h *Hub) auditPage(ctx context.Context, page store.AuditPage) (rest time.Duration, err error) {
	result, err := h.comparePage(ctx, page)
	if err != nil {
		result.Progress = page.Progress
		result.Rest = max(result.Rest, auditPoll)
	}
	saving, stop := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout) // a process that stops gives up its lease
	defer stop()
	return result.Rest, errors.Join(err, h.site.Audits().Save(saving, page, result))
}

func (h *Hub) comparePage(ctx context.Context, page store.AuditPage) (result store.AuditResult, err error) {
	var progress auditProgress
	if len(page.Progress) > 0 {
		if err := json.Unmarshal(page.Progress, &progress); err != nil {
			return result, err
		}
	}
	_, catalog, err := h.Current(ctx)
	if err != nil {
		return result, err
	}
	e := catalog.byID[page.Entity]
	if e == nil || e.Events || progress.Read {
		return store.AuditResult{Finished: true}, nil
	}
	if progress.Schema != e.Schema.ID {
		// A batch that was scanned before the pass began could overwrite a record that the pass has found equal.
		if err := h.awaitTaken(ctx); err != nil {
			return result, err
		}
		progress = auditProgress{Schema: e.Schema.ID, Size: 10 * minAuditPage}
	}

	began := time.Now()
	suspects, readErr := h.findSuspects(ctx, e, &progress)
	took := max(time.Since(began), time.Millisecond)
	if page.Paced {
		result.Rest = auditRestFactor * took
	}
	sc := scanner{hub: h, stage: new(stage)}
	if err := sc.deferChanges(e, 0, suspects); err != nil {
		return result, err
	}
	result.Suspects = sc.stage.Pending.Added
	if broken, isBroken := errors.AsType[*source.BrokenError](readErr); isBroken {
		return result, &wire.StalledError{Entity: e.Name, Reason: broken.Reason}
	}
	if readErr != nil {
		return result, readErr
	}
	fitted := int(int64(progress.Size) * int64(auditPageTime) / int64(took))
	progress.Size = min(max(fitted, minAuditPage), maxAuditPage)
	result.Finished = progress.Read && len(suspects) == 0
	result.Progress, err = json.Marshal(progress)
	return result, err
}

// findSuspects reads a pass's next page, and moves its progress. If the page's records cannot be read, they are all
// suspects, so that a batch meets the same error and stalls the entity with the reason.
func (h *Hub) findSuspects(ctx context.Context, e *Entity, progress *auditProgress) (suspects []source.Change, err error) {
	err = h.source.Inspect(ctx, func(snapshot source.Snapshot) error {
		size := min(progress.Size, max(h.limits.Deferred/2, 1)) // one batch has room for all of its suspects
		sc := scanner{hub: h, snapshot: snapshot, capacity: capacity{deferred: size}}
		keys, finished, err := sc.nextAuditKeys(ctx, e, progress)
		if err != nil {
			return err
		}
		progress.Read = finished
		for len(keys) > 0 {
			changed := newChangedRecords(e, len(keys))
			for _, c := range keys {
				changed.add(c)
			}
			sc.capacity.bytes = h.limits.Bytes
			found, unread, err := sc.readDiffering(ctx, changed)
			if _, isBroken := errors.AsType[*source.BrokenError](err); isBroken {
				suspects = append(suspects, keys...)
			}
			if err != nil {
				return err
			}
			suspects = append(suspects, found...)
			keys = unread
		}
		return nil
	})
	return suspects, err
}

// readDiffering is read, but returns only the records that differ from what is published. It reads source and store side by side.
func (sc *scanner) readDiffering(ctx context.Context, changed *changedRecords) (suspects, unread []source.Change, err error) {
	var (
		lookup   errgroup.Group
		stored   [][]store.RecordState
		problems map[string]bool
	)
	records := sc.hub.site.Records()
	names := changed.names()
	lookup.Go(func() (err error) {
		stored, problems, err = records.States(ctx, changed.entity.ID, names)
		return err
	})
	read, unread, err := sc.read(ctx, changed)
	if err := errors.Join(err, lookup.Wait()); err != nil {
		return nil, nil, err
	}
	if keys := read.keys(); !slices.Equal(keys, names) { // some are unread, or the source has answered with other keys
		stored, problems, err = records.States(ctx, read.Entity, keys)
		if err != nil {
			return nil, nil, err
		}
	}
	return differing(read, stored, problems), unread, nil
}

// differing returns, as suspects, the records for which a batch would publish something, or note or clear a problem.
func differing(read entityRecords, stored [][]store.RecordState, problems map[string]bool) []source.Change {
	var suspects []source.Change
	for i, r := range read.Records {
		hasProblem := r.Problem != ""
		appendEntries := appendDiff
		if hasProblem {
			appendEntries = appendRetraction
		}
		if hasProblem != problems[r.Key] || len(appendEntries(nil, store.Record{}, 0, r, stored[i])) > 0 {
			suspects = append(suspects, suspect(r.SourceKey))
		}
	}
	return suspects
}

func suspect(key wire.Key) source.Change {
	return source.Change{Op: source.Update, Key: key, Suspect: true}
}

// mendedScopes returns the scopes of a mended record's entries, in the form that the store counts them by.
func mendedScopes(entries []store.Record) string {
	scopes := make([]wire.Scope, len(entries))
	for i, entry := range entries {
		scopes[i] = entry.Scope
	}
	return store.JoinScopes(scopes)
}
