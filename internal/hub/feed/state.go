package feed

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// What a grant is told in place of a failure's own text, which may name servers, tables, hidden columns and values.
const (
	seeHub      = "; tidings status at the hub has the cause and the remedy"
	stalledText = "its table, or the capture of its changes, is missing or unreadable at the source" + seeHub
)

var blockTexts = map[wire.Part]string{
	wire.PartSource:   "the hub cannot read its source" + seeHub,
	wire.PartHub:      "the hub fails to make batches" + seeHub,
	wire.PartTemporal: "the hub cannot reach its Temporal server" + seeHub,
	wire.PartProcess:  notRunningText,
	wire.PartFeed:     "the hub is a relay, and cannot read the feed of the hub above" + seeHub,
}

// State tells what keeps changes to a view from the feed.
func (f Feed) State(ctx context.Context, view wire.View) (wire.State, error) {
	f, err := f.pin(ctx)
	if err != nil {
		return wire.State{}, err
	}
	view, err = f.permit(view)
	if err != nil {
		return wire.State{}, err
	}
	sv, err := f.surveyor.get(ctx, f.state.head)
	if err != nil {
		return wire.State{}, err
	}
	state := sv.within(view)
	if f.token != "" {
		hideFailures(&state)
	}
	addUpstream(&state, f.surveyor.upstreamFor(ctx, sv, view.Scope))
	f.hideCounts(&state)
	return state, nil
}

// within returns the hub's own state for a view.
func (sv *survey) within(view wire.View) wire.State {
	state := wire.State{Blocked: sv.blocked, Backlog: sv.backlog.Changes, WaitingSince: sv.backlog.Oldest.UTC()}
	for _, name := range view.Entities {
		stored := sv.entities[name]
		e := wire.EntityState{
			Name: name, Paused: stored.Paused, Stalled: stored.Broken, Loading: stored.Loading,
			Loaded: stored.Loaded, Total: stored.Total, WaitingSince: sv.deferredSince[name], AuditedAt: stored.ProvenAt(),
		}
		if e.Loading && e.Total > 0 {
			e.Percent = int(min(100*e.Loaded/e.Total, 99))
		}
		for _, count := range sv.problems[name] {
			if count.Concerns(view.Scope) {
				e.Unpublishable += count.Records
			}
		}
		state.Entities = append(state.Entities, e)
	}
	return state
}

func hideFailures(state *wire.State) {
	state.Blocked.Text = blockTexts[state.Blocked.Part]
	for i, e := range state.Entities {
		if e.Stalled != "" {
			state.Entities[i].Stalled = stalledText
		}
	}
}

// hideStall is hideFailures for a barrier's error.
func (f Feed) hideStall(err error) error {
	stalled, ok := errors.AsType[*wire.StalledError](err)
	if !ok || f.token == "" {
		return err
	}
	return &wire.StalledError{Entity: stalled.Entity, Reason: stalledText}
}

// hideCounts removes the numbers that include records outside the grant.
func (f Feed) hideCounts(state *wire.State) {
	if f.grant.Scope != "" || len(f.grant.Entities) > 0 {
		state.Backlog = 0
	}
	if f.grant.Scope == "" {
		return
	}
	for i := range state.Entities {
		state.Entities[i].Loaded = 0
		state.Entities[i].Total = 0
	}
}

// addUpstream adds the trouble of the hub above a relay. That hub has already hidden what a grant may not see.
func addUpstream(state *wire.State, above *wire.State) {
	if above == nil {
		return
	}
	const prefix = "upstream, "
	if above.Blocked.Part != "" && state.Blocked.Part == "" {
		state.Blocked = above.Blocked
		state.Blocked.Text = wire.Clip(prefix + above.Blocked.Text)
	}
	state.WaitingSince = earlier(state.WaitingSince, above.WaitingSince)
	state.Unreported = above.Unreported
	for _, up := range above.Entities {
		i := slices.IndexFunc(state.Entities, func(e wire.EntityState) bool { return e.Name == up.Name })
		if i < 0 {
			continue
		}
		e := &state.Entities[i]
		e.Paused = e.Paused || up.Paused
		if up.Stalled != "" {
			e.Stalled = wire.Clip(prefix + up.Stalled)
		}
		if up.Loading {
			e.Loading, e.Percent, e.Loaded, e.Total = true, up.Percent, up.Loaded, up.Total
		}
		e.WaitingSince = earlier(e.WaitingSince, up.WaitingSince)
		e.Unpublishable += up.Unpublishable
		e.AuditedAt = up.AuditedAt // only the first hub of a chain reads the source
	}
}

// earlier returns the earlier of two times, where the zero time stands for none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
