package status

import (
	"context"
	"time"

	"github.com/tidings/tidings/client/wire"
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
	Grant      string     `json:"grant"`
	Name       string     `json:"name,omitzero"`
	Scope      wire.Scope `json:"scope"`
	State      State      `json:"state"`
	Batch      int64      `json:"batch"`
	LagSeconds float64    `json:"lag_seconds"` // the age of the oldest batch that it lacks
	Parked     int        `json:"parked"`
	SeenAt     time.Time  `json:"seen_at,omitzero"`
}

// ReadConsumers returns the holders of the current grants, in the order of the grants. It asks only the store.
func ReadConsumers(ctx context.Context, s *site.Site) ([]ConsumerStatus, error) {
	_, catalog, err := s.Hub.Current(ctx)
	if err != nil {
		return nil, err
	}
	consumers, err := s.Store.Consumers().List(ctx)
	if err != nil {
		return nil, err
	}
	byGrant := map[string][]ConsumerStatus{}
	for _, st := range consumers {
		byGrant[st.Grant] = append(byGrant[st.Grant], consumerOf(st))
	}
	var all []ConsumerStatus
	for _, g := range catalog.Grants {
		all = append(all, byGrant[g.Name]...)
		if byGrant[g.Name] == nil {
			all = append(all, ConsumerStatus{Grant: g.Name, Scope: g.Scope, State: Unseen})
		}
	}
	return all, nil
}

func consumerOf(st store.Consumer) ConsumerStatus {
	a := Activity{Running: true}
	if st.Waiting != nil {
		a.raiseLag(*st.Waiting)
	}
	a.setState(st.Loading)
	if time.Since(st.SeenAt) > store.SilentAfter {
		a.State = Silent
	}
	return ConsumerStatus{
		Grant: st.Grant, Name: st.Consumer, Scope: st.Scope, State: a.State,
		Batch: st.Batch, LagSeconds: a.LagSeconds, Parked: st.Parked, SeenAt: st.SeenAt.UTC(),
	}
}
