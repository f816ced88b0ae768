package status

import (
	"context"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// subscriberReading gathers one subscriber's evidence and figures.
type subscriberReading struct {
	evidence
	status SubscriberStatus
	state  writer.State // only the last known cursor while the target cannot be asked
	hub    *HubStatus   // nil if the subscriber reads another site's hub
}

// subscriber starts from the figures that a process last saved, and replaces them with the target's own if it answers.
func (r *reading) subscriber(ctx context.Context, def config.Subscriber, hub *HubStatus) SubscriberStatus {
	last := r.figures[def.Name]
	sub := subscriberReading{
		evidence: evidenceOf(r.reports, def.Name),
		status: SubscriberStatus{
			Name: def.Name, Target: def.Target.String(), Batch: last.Batch, Parked: last.Parked, KnownAt: last.At.UTC(),
		},
		state: writer.State{Cursor: last.Cursor},
	}
	if def.Feed == "" {
		sub.hub = hub
	}
	err := r.site.With(def, func(engine *writer.Engine) error {
		sub.read(ctx, engine, r.effort)
		return nil
	})
	if err != nil {
		sub.addUnanswered(PartTarget, err)
	}
	for _, report := range r.reports {
		sub.status.Skipped += report.Skipped[def.Name]
	}
	proof := writer.CurrentProof(r.proofs[def.Name], def, sub.state)
	sub.status.VerifiedAt = proof.EqualAt.UTC()
	sub.status.Differences = proof.Differences
	sub.status.Foreign = proof.Foreign
	sub.status.Notes = sub.state.Notes
	if sub.status.lacksValues() {
		sub.status.VerifiedAt = time.Time{}
	}
	sub.different = proof.Differences > 0 || sub.status.Parked > 0 || sub.status.lacksValues()
	sub.paused = slices.Contains(r.paused, def.Name)
	sub.status.Activity = sub.judge()
	return sub.status
}

// lacksValues reports whether a table of the user's cannot be equal to its entity until it is altered.
func (sub SubscriberStatus) lacksValues() bool {
	return slices.ContainsFunc(sub.Notes, func(n writer.Note) bool { return n.Differs })
}

// read follows a change's path from the hub down, so that a change which moves on meanwhile is still seen.
func (sub *subscriberReading) read(ctx context.Context, engine *writer.Engine, effort Effort) {
	feedErr := sub.readHub(ctx, engine)
	targetErr := sub.readTarget(ctx, engine)
	if targetErr != nil {
		sub.addUnanswered(PartTarget, targetErr)
	}
	hasPosition := targetErr == nil || sub.state.Cursor != ""
	if feedErr == nil && hasPosition {
		feedErr = sub.readLag(ctx, engine)
	}
	if feedErr != nil {
		sub.addUnanswered(PartFeed, feedErr)
	}
	if effort == Thorough && feedErr == nil && targetErr == nil {
		sub.probe(ctx, engine)
	}
}

func (sub *subscriberReading) readHub(ctx context.Context, engine *writer.Engine) error {
	ctx, stop := context.WithTimeout(ctx, site.RequestTimeout)
	defer stop()
	view := engine.Reads()
	state, err := engine.Feed.State(ctx, view)
	if err != nil {
		return err
	}
	if sub.hub != nil {
		sub.addSourceFaults(view)
	}
	if sub.hub != nil && sub.hub.State == Starting && state.Blocked.Part == wire.PartProcess {
		state.Blocked.Text = "the hub is starting"
	}
	sub.addHubState(state)
	return nil
}

// addSourceFaults adds what this reading has found at the source, which a hub that is not running cannot have told its feed.
func (sub *subscriberReading) addSourceFaults(view wire.View) {
	for _, r := range sub.hub.Reasons {
		if r.Part == PartSource && (r.Entity == "" || slices.Contains(view.Entities, r.Entity)) {
			sub.addReason(r)
		}
	}
}

func (sub *subscriberReading) readTarget(ctx context.Context, engine *writer.Engine) error {
	ctx, stop := context.WithTimeout(ctx, site.RequestTimeout)
	defer stop()
	state, err := engine.State(ctx)
	if err != nil {
		return err
	}
	sub.state = state
	sub.status.Batch = state.Slowest().Batch
	sub.status.Parked = state.Parked
	sub.status.KnownAt = time.Now().UTC()
	sub.loading = sub.loading || state.Sweep != nil
	sub.addTroubles(state.Stalled())
	return nil
}

func (sub *subscriberReading) readLag(ctx context.Context, engine *writer.Engine) error {
	ctx, stop := context.WithTimeout(ctx, site.RequestTimeout)
	defer stop()
	lag, err := engine.Lag(ctx, sub.state)
	if err != nil {
		return err
	}
	sub.status.Batch = max(sub.status.Batch, lag.Through)
	if len(sub.state.CatchingUp()) > 0 {
		sub.raiseLag(time.Now())
	}
	sub.raiseLag(lag.Since)
	sub.loading = sub.loading || lag.Loading
	return nil
}

func (sub *subscriberReading) probe(ctx context.Context, engine *writer.Engine) {
	ctx, stop := context.WithTimeout(ctx, inspectionTimeout)
	defer stop()
	troubles, err := engine.Probe(ctx)
	if err != nil {
		sub.addUnanswered(PartTarget, err)
	}
	sub.addTroubles(troubles)
}

func (sub *subscriberReading) addTroubles(troubles []writer.Trouble) {
	for _, t := range troubles {
		sub.addStall(Reason{Part: PartTarget, Entity: t.Entity, Text: t.Reason, Since: t.Since})
	}
}
