package status

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
)

const (
	tracedChanges = 10

	// sourceTimeout bounds each of a trace's two questions to the source, so that a page has time left for the targets.
	sourceTimeout = site.RequestTimeout / 2
)

// readRecord compares the source with the hub, and then reads the publications. In that order, a change that is
// published meanwhile is seen in at least one of the two.
func (t *tracer) readRecord(ctx context.Context) error {
	inspecting, stop := context.WithTimeout(ctx, sourceTimeout)
	defer stop()
	unpublished, inspectErr := t.site.Hub.InspectRecord(inspecting, t.entity, t.Key)
	t.uncompared = inspectErr != nil
	t.unpublished = unpublished.Scopes
	t.problem = unpublished.Problem

	places, err := t.site.Store.Records().Publications(ctx, t.entity.ID, t.Key)
	if err != nil {
		return err
	}
	if err := t.addPublications(ctx, places...); err != nil {
		return err
	}
	if t.Within == "" || t.uncompared && len(t.trace.Publications) > 0 {
		t.readChanges(ctx)
	}
	t.trace.Judgement = t.judgeRecordAtHub()
	if t.uncompared && t.Within == "" && len(t.trace.Reasons) == 0 {
		t.trace.Reasons = []Reason{{Part: PartSource, Text: inspectErr.Error()}}
	}
	return nil
}

// readChanges reads the source's latest changes that touch the record, directly or not.
func (t *tracer) readChanges(ctx context.Context) {
	ctx, stop := context.WithTimeout(ctx, sourceTimeout)
	defer stop()
	changes, err := t.site.Source.History(ctx, t.entity.Entity, t.Key, tracedChanges)
	historian, hasHistory := t.site.Source.(source.IndirectHistorian)
	searchesIndirect := hasHistory && !t.entity.Events
	if err == nil && searchesIndirect {
		var indirect []source.Trace
		indirect, err = t.indirectChanges(ctx, historian)
		changes = append(changes, indirect...)
	}
	slices.SortFunc(changes, func(a, b source.Trace) int { return cmp.Compare(b.ID, a.ID) })
	changes = slices.CompactFunc(changes, func(a, b source.Trace) bool { return a.ID == b.ID })
	t.trace.Changes = changes[:min(len(changes), tracedChanges)]
	if err != nil {
		t.trace.Unread = err.Error()
		return
	}
	switch {
	case t.readsLog():
		t.trace.Origin = note("Changes are read from the source's log, so the source keeps no list of them.")
	case searchesIndirect:
		t.trace.Origin = unexplained(t.trace.Publications, changes)
	}
}

// readsLog reports whether the traced entity's changes come from the source's log. Events always pass through the work table.
func (t *tracer) readsLog() bool { return t.catalog.Capture == config.CaptureLog && !t.entity.Events }

// indirectChanges searches back from now, and from the latest publication, whose cause later changes may have buried.
func (t *tracer) indirectChanges(ctx context.Context, historian source.IndirectHistorian) ([]source.Trace, error) {
	future := time.Now().Add(24 * time.Hour) // whatever the source's clock says
	changes, err := source.IndirectHistory(ctx, historian, t.entity.Entity, t.Key, future, tracedChanges)
	logged := t.latestFor("").Logged
	if err != nil || logged.IsZero() || slices.ContainsFunc(changes, func(c source.Trace) bool { return c.At.Before(logged) }) {
		return changes, err
	}
	earlier, err := source.IndirectHistory(ctx, historian, t.entity.Entity, t.Key, logged, tracedChanges)
	return append(changes, earlier...), err
}

// unexplained returns a note if no change was made between the latest publication and the one before it.
func unexplained(publications []Publication, changes []source.Trace) Note {
	if len(publications) == 0 || len(changes) >= tracedChanges {
		return Note{}
	}
	latest := publications[0]
	var since time.Time
	if i := slices.IndexFunc(publications, func(p Publication) bool { return p.Batch < latest.Batch }); i >= 0 {
		since = publications[i].scanned
	}
	if slices.ContainsFunc(changes, func(c source.Trace) bool { return c.At.After(since) && c.At.Before(latest.Logged) }) {
		return Note{}
	}
	return note("Batch %s came from a load, a resync or an audit, or from a change that is no longer found.", batchText(latest.Batch))
}

func (t *tracer) judgeRecordAtHub() Judgement {
	latest := t.latestFor(t.Within)
	differs := t.readsAny(t.Within, t.unpublished)
	reasons := t.hubReasons()
	listsChanges := t.trace.Unread == "" && t.Within == "" && !t.readsLog()
	switch {
	case differs && t.problem != "":
		return judged(VerdictUnpublishable, Note{}, Reason{Part: PartSource, Text: t.problem})
	case differs && len(reasons) == 0 && listsChanges && t.hubIsIdle() && !t.changedSince(latest):
		return judged(VerdictOnItsWay, note("The source differs from the hub, with no change noted. An audit or a resync will publish it."))
	case differs, t.uncompared && t.changedSince(latest):
		return t.yetToPublish()
	case t.uncompared:
		return judged(VerdictUnknown, note("The source cannot be read, so it may have a later state."), reasons...)
	case latest.Batch == 0:
		return judged(VerdictNotFound, note("Neither the source nor the hub has such a record. Check the key."))
	}
	return judged(VerdictPublished, note("Batch %s has its latest state.", batchText(latest.Batch)))
}

func (t *tracer) hubIsIdle() bool {
	return t.current.Hub != nil && t.current.Hub.State == UpToDate && !t.entityState().Paused
}

// changedSince reports whether the source has noted a change after the scan that led to a publication.
func (t *tracer) changedSince(p Publication) bool {
	return slices.ContainsFunc(t.trace.Changes, func(c source.Trace) bool { return c.At.After(p.scanned) })
}
