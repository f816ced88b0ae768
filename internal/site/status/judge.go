package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// evidence is what is known of a hub or a subscriber. Its judge method alone decides on their states.
type evidence struct {
	Activity

	paused    bool
	starting  bool
	loading   bool
	different bool
}

// judge returns the activity with its state: the first that applies, from the least to the most reassuring.
func (e evidence) judge() Activity {
	a := e.Activity
	switch {
	case e.paused:
		a.State = Paused
	case e.starting:
		a.State = Starting
	case !a.Running:
		a.State = Stopped
	case a.Stale:
		a.State = Unknown
	case len(a.Stalls) > 0:
		a.State = Stalled
	case e.loading:
		a.State = Loading
	case e.different:
		a.State = Different
	case a.LagSeconds > 0 || len(a.Reasons) > 0:
		a.State = Behind
	default:
		a.State = UpToDate
	}
	return a
}

// addReason records a reason once, and reports whether it is new.
func (a *Activity) addReason(r Reason) bool {
	if slices.ContainsFunc(a.Reasons, func(known Reason) bool { return known.String() == r.String() }) {
		return false
	}
	r.Since = r.Since.UTC()
	a.Reasons = append(a.Reasons, r)
	return true
}

// addStall records a failure of the role itself.
func (a *Activity) addStall(r Reason) {
	if a.addReason(r) {
		a.Stalls = append(a.Stalls, r.String())
	}
}

// addUnanswered records that a part could not be asked.
func (a *Activity) addUnanswered(part Part, err error) {
	a.Stale = true
	a.addStall(Reason{Part: part, Text: err.Error()})
	for i, r := range a.Reasons {
		if r.Text == err.Error() { // a process reports the same failure, without knowing the part
			a.Reasons[i].Part = part
		}
	}
}

// raiseLag raises the lag to the age of a waiting change. The zero time means that none waits.
func (a *Activity) raiseLag(oldest time.Time) {
	if !oldest.IsZero() {
		a.LagSeconds = max(a.LagSeconds, time.Since(oldest).Round(time.Millisecond).Seconds(), 0.001)
	}
}

// addHubState adds what keeps changes to a view from reaching the hub's feed.
func (e *evidence) addHubState(state wire.State) {
	e.raiseLag(state.Oldest())
	if state.Unreported {
		e.Stale = true
		e.addReason(Reason{Part: PartFeed, Text: "the hub does not tell whether it is stalled; upgrade tidings there"})
	}
	if block := state.Blocked; block.Part != "" {
		e.Stale = e.Stale || block.Part == wire.PartSource || block.Part == wire.PartFeed
		e.addReason(Reason{Part: Part(block.Part), Text: block.Text, Since: block.Since})
	}
	for _, entity := range state.Entities {
		e.addEntityState(entity)
	}
}

func (e *evidence) addEntityState(entity wire.EntityState) {
	if entity.Stalled != "" {
		e.addReason(Reason{Part: PartSource, Entity: entity.Name, Text: entity.Stalled, Since: entity.WaitingSince})
	}
	if entity.Paused && (entity.Loading || !entity.WaitingSince.IsZero()) {
		text := "it is paused at the hub, and changes wait; resume it there with: tidings resume entity " + entity.Name
		e.addReason(Reason{Part: PartHub, Entity: entity.Name, Text: text, Since: entity.WaitingSince})
	}
	if entity.Unpublishable > 0 {
		text := fmt.Sprintf("records that the hub cannot publish: %d; tidings status at the hub lists them", entity.Unpublishable)
		e.addReason(Reason{Part: PartHub, Entity: entity.Name, Text: text})
	}
	if entity.Loading && !entity.Paused && entity.Stalled == "" {
		e.loading = true
	}
}
