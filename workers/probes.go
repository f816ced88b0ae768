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
	inspectionTimeout     = time.Minute
)

// probe asks a service every few seconds, so that its outage shows while no change waits.
func (sv *supervisor) probe(ctx context.Context, service health.Service, ping func(context.Context) error) {
	for ctx.Err() == nil {
		sv.board.RetryUntilOK(ctx, health.Process, string(service), ping)
		sleep.For(ctx, sleep.UntilTick(probeInterval))
	}
}

// inspectSource keeps a recent full check of the source in the process's report, and makes a new one for each revision.
func (sv *supervisor) inspectSource(ctx context.Context) {
	var revision int
	var due time.Time
	for ; ctx.Err() == nil; sleep.For(ctx, sleep.UntilTick(probeInterval)) {
		current, err := sv.site.Current(ctx)
		if err != nil { // the hub's own steps report a store that is out of reach
			continue
		}
		if current.Revision.Number == revision && time.Now().Before(due) {
			continue
		}
		began := time.Now()
		checking, stop := context.WithTimeout(ctx, inspectionTimeout)
		findings, err := current.Source.Check(checking, current.Revision.Entities)
		stop()
		if err != nil { // the status then checks by itself, and reports the failure
			sv.board.NoteInspection(health.Inspection{})
			due = time.Now().Add(minInspectionPause)
			continue
		}
		took := time.Since(began)
		revision = current.Revision.Number
		due = time.Now().Add(max(minInspectionPause, inspectionPauseFactor*took))
		sv.board.NoteInspection(health.Inspection{Revision: revision, Findings: findings, Seconds: took.Seconds()})
	}
}
