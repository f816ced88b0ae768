package status

import (
	"slices"

	"github.com/tidings/tidings/internal/store"
)

// InFlight reports whether the role is behind only by changes that flow as they should.
func (a Activity) InFlight() bool { return a.State == Behind && len(a.concerns()) == 0 }

// Entity returns the state of one entity: its own if it has one, and otherwise the hub's. Another entity's trouble does not count.
func (h HubStatus) Entity(e store.EntityState) Activity {
	a := Activity{Running: h.Running}
	a.Reasons = slices.DeleteFunc(slices.Clone(h.Reasons), func(r Reason) bool {
		return r.Part == PartBroker || r.Entity != "" && r.Entity != e.Name
	})
	// The backlog is not counted by entity. The hub's lag is this entity's, unless something else explains it.
	if h.Backlog > 0 && len(a.Reasons) == len(h.Reasons) {
		a.LagSeconds = h.LagSeconds
	}
	isStall := func(r Reason) bool { return slices.Contains(h.Stalls, r.String()) }
	switch {
	case e.Paused:
		a.State = Paused
	case slices.Contains([]State{Stopped, Starting, Unknown}, h.State):
		a.State = h.State
	case e.Broken != "" || slices.ContainsFunc(a.Reasons, isStall):
		a.State = Stalled
	case e.Loading:
		a.State = Loading
	case e.HasPending || h.Backlog > 0 || len(a.Reasons) > 0:
		a.State = Behind
	default:
		a.State = UpToDate
	}
	return a
}
