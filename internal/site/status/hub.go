package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

const (
	maxBacklog  = 1_000_000 // counting stops here
	maxProblems = 20

	unpublishedAfter = 30 * time.Second // a batch that is not at the broker by then is a stall
	quickCheck       = 0.5              // seconds; a check of the source that takes longer is left to the hub's process
)

func (r *reading) hub(ctx context.Context) (*HubStatus, error) {
	s := r.site
	head, err := s.Hub.Head(ctx)
	if err != nil {
		return nil, err
	}
	h := &HubStatus{Name: s.Revision.Hub.Name, Epoch: head.Epoch, Batch: head.Batch}
	e := evidenceOf(r.reports, health.Hub)
	err = r.readSource(ctx, head, h, &e)
	if errors.Is(err, source.ErrRewound) {
		e.addStall(Reason{Part: PartSource, Text: err.Error()})
	} else if err != nil {
		e.addUnanswered(PartSource, err)
	}
	if err := r.readEntities(ctx, h, &e); err != nil {
		return nil, err
	}
	if err := r.readUnpublished(ctx, h, &e); err != nil {
		return nil, err
	}
	h.Activity = e.judge()
	return h, nil
}

// readSource adds the source's retained log, backlog, archive size, faults and drift.
func (r *reading) readSource(ctx context.Context, head store.Head, h *HubStatus, e *evidence) error {
	asking, stop := context.WithTimeout(ctx, 4*site.RequestTimeout)
	defer stop()
	if err := r.readSourceLog(asking, h, e); err != nil {
		return err
	}
	backlog, err := r.site.Hub.Backlog(asking, head, maxBacklog)
	if err != nil {
		return err
	}
	h.Backlog = backlog.Changes
	e.raiseLag(backlog.Oldest)
	if sizer, ok := r.site.Source.(source.ArchiveSizer); ok {
		size, err := sizer.ArchiveBytes(asking)
		if err != nil {
			return err
		}
		h.Archive = &ArchiveStatus{Bytes: size, Keep: r.site.Revision.Hub.Archive.KeepChanges}
	}
	if err := r.readTables(asking, h); err != nil {
		return err
	}
	findings, err := r.findings(ctx)
	if err != nil {
		return err
	}
	findings, err = r.site.Hub.WithoutFollowed(ctx, r.site.Revision.Entities, findings)
	for _, f := range findings {
		reason := Reason{Part: PartSource, Entity: f.Entity, Text: f.Text}
		switch f.Severity {
		case source.Fault:
			e.addStall(reason)
		case source.Drift:
			h.Drift = append(h.Drift, reason.String())
		}
	}
	return err
}

// findings returns a check of the source's tables: that of a running hub where it will do, or else a new one.
func (r *reading) findings(ctx context.Context) ([]source.Finding, error) {
	catalog, err := r.site.Store.Entities().CatalogDigest(ctx)
	if err != nil {
		return nil, err
	}
	for _, report := range r.reports {
		if r.trusts(report.Inspection, catalog) {
			return report.Inspection.Findings, nil
		}
	}
	ctx, stop := context.WithTimeout(ctx, inspectionTimeout)
	defer stop()
	return r.site.Source.Check(ctx, r.site.Revision.Entities)
}

// trusts refuses an inspection that found a fault, which may have been mended since. After a change in the source's catalog,
// a Light reading leaves the new check to the hub.
func (r *reading) trusts(i health.Inspection, catalog string) bool {
	hasFault := slices.ContainsFunc(i.Findings, func(f source.Finding) bool { return f.Severity == source.Fault })
	if hasFault || i.Revision != r.site.Revision.Number {
		return false
	}
	return r.effort == Light || r.effort == Normal && i.Seconds > quickCheck && i.Catalog == catalog
}

// readEntities adds the entities' state, and what the hub's feed tells its subscribers, which includes the hub above a relay.
func (r *reading) readEntities(ctx context.Context, h *HubStatus, e *evidence) error {
	state, err := r.site.Feed.State(ctx, wire.View{})
	if err != nil {
		return err
	}
	h.Entities, err = r.site.Store.Entities().States(ctx)
	if err != nil {
		return err
	}
	h.Problems, err = r.site.Store.Records().Problems(ctx, maxProblems)
	if err != nil {
		return err
	}
	for _, entity := range h.Entities {
		if entity.Broken != "" {
			e.addStall(Reason{Part: PartSource, Entity: entity.Name, Text: entity.Broken})
		}
	}
	switch {
	case state.Blocked.Part == wire.PartHub:
		e.addStall(Reason{Part: PartHub, Text: state.Blocked.Text, Since: state.Blocked.Since})
	case state.Blocked.Part == wire.PartProcess && !e.Running, state.Blocked.Part == wire.PartSource && len(e.Stalls) > 0:
		state.Blocked = wire.Block{} // the hub's own evidence has it
	}
	e.addHubState(state)
	return nil
}

func (r *reading) readUnpublished(ctx context.Context, h *HubStatus, e *evidence) error {
	unpublished, err := r.site.Store.Log().Unpublished(ctx, h.Batch, 1)
	if err != nil || len(unpublished) == 0 {
		return err
	}
	first := unpublished[0]
	h.Unpublished = h.Batch - first.Number + 1
	if e.Running && len(e.Stalls) == 0 && time.Since(first.LoggedAt) > unpublishedAfter {
		text := fmt.Sprintf("batch %d and those after it have not reached the broker; check that it runs and admits the hub", first.Number)
		e.addStall(Reason{Part: PartBroker, Text: text, Since: first.LoggedAt})
	}
	return nil
}
