package status

import (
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
	var whole wire.State
	if len(consumers) > 0 {
		whole, err = s.Feed.State(ctx, wire.View{})
		if err != nil {
			return nil, err
		}
	}
	var all []ConsumerStatus
	for _, g := range catalog.Grants {
		if byGrant[g.Name] == nil {
			all = append(all, ConsumerStatus{Grant: g.Name, Scope: g.Scope, State: Unseen})
			continue
		}
		hub := stateForGrant(whole, g)
		for _, st := range byGrant[g.Name] {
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

// stateForGrant returns the part of the whole hub's state that concerns the holders of a grant.
func stateForGrant(whole wire.State, g config.Grant) wire.State {
	state := whole
	state.Entities = nil
	for _, e := range whole.Entities {
		if g.Scope != "" {
			e.Unpublishable = 0 // they may lie in any scope
		}
		if len(g.Entities) == 0 || slices.Contains(g.Entities, e.Name) {
			state.Entities = append(state.Entities, e)
		}
	}
	return state
}

// NeedsAttention also counts parked records and differences, even during a pause.
func (c ConsumerStatus) NeedsAttention() bool {
	a := Activity{State: c.State, LagSeconds: c.LagSeconds, Reasons: c.Reasons}
	return a.NeedsAttention() || c.Parked > 0 || c.Differences > 0
}
