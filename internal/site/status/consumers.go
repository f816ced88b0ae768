package status

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
)

// The states that only a consumer has.
const (
	Unseen State = "never seen"
	Silent State = "silent" // it has not asked the feed for some minutes
)

// ConsumerStatus is the state of one holder of a grant, as it last reported it. A grant whose holders
// have never reported gets one ConsumerStatus without a name.
type ConsumerStatus struct {
	Grant       string     `json:"grant"`
	Name        string     `json:"name,omitzero"`
	Scope       wire.Scope `json:"scope"`
	State       State      `json:"state"`
	LagSeconds  float64    `json:"lag_seconds"`       // the age of the oldest change that it lacks
	Reasons     []Reason   `json:"reasons,omitempty"` // all that blocks it, there or at the hub
	Stalls      []string   `json:"stalls,omitempty"`  // its own failures, in its own words
	Batch       int64      `json:"batch"`
	Parked      int        `json:"parked"`
	Differences int        `json:"differences"`          // what its last verification left
	VerifiedAt  time.Time  `json:"verified_at,omitzero"` // when it was last proven equal to the source
	SeenAt      time.Time  `json:"seen_at,omitzero"`     // the time of these figures
}

// ReadConsumers returns the holders of the current grants, in the order of the grants. It asks none of them.
func ReadConsumers(ctx context.Context, s *site.Site) ([]ConsumerStatus, error) {
	_, catalog, err := s.Hub.Current(ctx)
	if err != nil {
		return nil, err
	}
	consumers, err := s.Store.Consumers().List(ctx)
	if err != nil {
		return nil, err
	}
	byGrant := map[string][]store.Consumer{}
	for _, st := range consumers {
		byGrant[st.Grant] = append(byGrant[st.Grant], st)
	}
	states := hubStates{site: s, byScope: map[wire.Scope]wire.State{}}
	var all []ConsumerStatus
	for _, g := range catalog.Grants {
		if byGrant[g.Name] == nil {
			all = append(all, ConsumerStatus{Grant: g.Name, Scope: g.Scope, State: Unseen})
			continue
		}
		for _, st := range byGrant[g.Name] {
			hub, err := states.of(ctx, g, st.Scope)
			if err != nil {
				return nil, err
			}
			all = append(all, consumerOf(st, hub))
		}
	}
	return all, nil
}

// consumerOf judges a consumer by its position, by what it has told of itself, and by the hub's state for its grant.
func consumerOf(st store.Consumer, hub wire.State) ConsumerStatus {
	told := st.Condition
	e := evidence{Activity: Activity{Running: true}, paused: told.Paused, loading: st.Loading, different: told.Differences+st.Parked > 0}
	if st.Waiting != nil {
		e.raiseLag(*st.Waiting)
	}
	for _, r := range told.Reasons {
		e.addStall(Reason{Part: PartTarget, Entity: r.Entity, Text: r.Text, Since: r.Since})
	}
	e.addHubState(hub)
	a := e.judge()
	if time.Since(st.SeenAt) > store.SilentAfter {
		a.State = Silent
	}
	return ConsumerStatus{
		Grant: st.Grant, Name: st.Consumer, Scope: st.Scope, Batch: st.Batch, Parked: st.Parked,
		State: a.State, LagSeconds: a.LagSeconds, Reasons: a.Reasons, Stalls: a.Stalls,
		Differences: told.Differences, VerifiedAt: told.VerifiedAt.UTC(), SeenAt: st.SeenAt.UTC(),
	}
}

// hubStates reads the hub's state for consumers, once for each scope.
type hubStates struct {
	site    *site.Site
	byScope map[wire.Scope]wire.State
}

// of returns the part of the hub's state that concerns a holder of a grant who reads a scope.
// Scopes differ only in their unpublishable records, so the whole hub's state serves while there are none.
func (h hubStates) of(ctx context.Context, g config.Grant, scope wire.Scope) (wire.State, error) {
	state, err := h.read(ctx, "")
	if err != nil {
		return state, err
	}
	if slices.ContainsFunc(state.Entities, func(e wire.EntityState) bool { return e.Unpublishable > 0 }) {
		narrowed, err := h.read(ctx, cmp.Or(scope, g.Scope))
		if err == nil { // the feed may refuse a scope that a consumer once reported
			state = narrowed
		}
	}
	state.Entities = slices.DeleteFunc(slices.Clone(state.Entities), func(e wire.EntityState) bool {
		return len(g.Entities) > 0 && !slices.Contains(g.Entities, e.Name)
	})
	return state, nil
}

func (h hubStates) read(ctx context.Context, scope wire.Scope) (wire.State, error) {
	if state, known := h.byScope[scope]; known {
		return state, nil
	}
	state, err := h.site.Feed.State(ctx, wire.View{Scope: scope})
	if err != nil {
		return state, err
	}
	h.byScope[scope] = state
	return state, nil
}

// NeedsAttention also counts parked records and differences, even during a pause.
func (c ConsumerStatus) NeedsAttention() bool {
	a := Activity{State: c.State, LagSeconds: c.LagSeconds, Reasons: c.Reasons}
	return a.NeedsAttention() || c.Parked > 0 || c.Differences > 0
}
