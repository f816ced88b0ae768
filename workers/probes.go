package workers

import (
	"context"
	"time"

	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/sleep"
)

const (
	probeInterval = 5 * time.Second

	// The pause after a full check of the source is inspectionPauseFactor times its duration, and at least minInspectionPause.
	inspectionPauseFactor = 300
	minInspectionPause    = 30 * time.Second
	changedPauseFactor    = 10 // replaces both once the source's catalog has changed
	inspectionTimeout     = time.Minute
)

// probe asks a service every few seconds, so that its outage shows while no change waits.
func (sv *supervisor) probe(ctx context.Context, service health.Service, ping func(context.Context) error) {
	for ctx.Err() == nil {
		sv.board.RetryUntilOK(ctx, health.Process, string(service), ping)
		sleep.For(ctx, sleep.UntilTick(probeInterval))
	}
}

// inspectSource keeps a recent full check of the source in the process's report.
func (sv *supervisor) inspectSource(ctx context.Context) {
	var last health.Inspection
	var ended, retryAt time.Time
	var took, cost time.Duration
	for ; ctx.Err() == nil; sleep.For(ctx, sleep.UntilTick(probeInterval)) {
		current, err := sv.site.Current(ctx)
		if err != nil { // the hub's own steps report a store that is out of reach
			continue
		}
		catalog, err := current.Store.Entities().CatalogDigest(ctx)
		if err != nil || time.Now().Before(retryAt) {
			continue
		}
		next := health.Inspection{Revision: current.Revision.Number, Catalog: catalog}
		if time.Since(ended) < inspectionPause(last, next, cost) {
			continue
		}
		began := time.Now()
		checking, stop := context.WithTimeout(ctx, inspectionTimeout)
		next.Findings, err = current.Source.Check(checking, current.Revision.Entities)
		stop()
		ended = time.Now()
		cost = min(took, ended.Sub(began)) // one slow check says more about the moment than about the source
		took = ended.Sub(began)
		next.Seconds = took.Seconds()
		if err != nil { // the status then checks by itself, and reports the failure
			next = health.Inspection{}
			retryAt = ended.Add(minInspectionPause)
		}
		last = next
		sv.board.NoteInspection(last)
	}
}

// inspectionPause returns how long after one check the next may begin. That is sooner if the last is known to be out of date.
func inspectionPause(last, next health.Inspection, cost time.Duration) time.Duration {
	switch {
	case next.Revision != last.Revision:
		return 0
	case next.Catalog != last.Catalog:
		return changedPauseFactor * cost
	}
	return max(minInspectionPause, inspectionPauseFactor*cost)
}
