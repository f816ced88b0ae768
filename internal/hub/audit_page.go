package hub

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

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
		keys, finished, err := sc.nextAuditKeys(ctx, e, &progress.At)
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
			read, unread, err := sc.read(ctx, changed)
			if _, isBroken := errors.AsType[*source.BrokenError](err); isBroken {
				suspects = append(suspects, keys...)
			}
			if err != nil {
				return err
			}
			differing, err := h.differing(ctx, read)
			if err != nil {
				return err
			}
			suspects = append(suspects, differing...)
			keys = unread
		}
		return nil
	})
	return suspects, err
}

// nextAuditKeys returns a pass's next keys as suspects. Of the source's keys, it leaves out the published ones,
// whose records the pass has compared already or a batch has read since it began.
func (sc *scanner) nextAuditKeys(ctx context.Context, e *Entity, at *resyncProgress) (keys []source.Change, finished bool, err error) {
	inSource := at.InSource
	changed := newChangedRecords(e, sc.capacity.deferred)
	_, finished, err = sc.nextKeys(ctx, changed, at)
	if err != nil {
		return nil, false, err
	}
	published := make([][]store.RecordState, len(changed.list))
	if inSource {
		names := make([]string, len(changed.list))
		for i, r := range changed.list {
			names[i] = r.name
		}
		published, _, err = sc.hub.site.Records().States(ctx, e.ID, names)
		if err != nil {
			return nil, false, err
		}
	}
	for i, r := range changed.list {
		if !slices.ContainsFunc(published[i], func(state store.RecordState) bool { return state.Digest != nil }) {
			keys = append(keys, suspect(r.Key))
		}
	}
	return keys, finished, nil
}

// differing returns, as suspects, the records for which a batch would publish something, or note or clear a problem.
func (h *Hub) differing(ctx context.Context, read entityRecords) ([]source.Change, error) {
	stored, problems, err := h.site.Records().States(ctx, read.Entity, read.keys())
	if err != nil {
		return nil, err
	}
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
	return suspects, nil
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
