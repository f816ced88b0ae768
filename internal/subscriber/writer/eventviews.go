package writer

import (
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/store"
)

const keptEventViews = 16

// EventView is the events that a subscriber has read from some batch on. A load brings no earlier events,
// so having passed an event's batch does not prove that the subscriber got the event.
type EventView struct {
	// After is the scan time of the batch before those, in Unix milliseconds. Unlike a number, it holds across epochs.
	After    int64      `json:"after"`
	Scope    wire.Scope `json:"scope,omitzero"`
	Entities []string   `json:"entities,omitempty"`
}

// EventViews lists what a subscriber has read, oldest first.
type EventViews []EventView

// At returns the view with which the subscriber read a batch that was scanned at a time, and whether that is recorded.
func (views EventViews) At(scanned time.Time) (view EventView, recorded bool) {
	for _, v := range slices.Backward(views) {
		if v.After < scanned.UnixMilli() {
			return v, true
		}
	}
	return EventView{}, false
}

// with returns the list with a view that replaces those from its start on.
func (views EventViews) with(next EventView) EventViews {
	views = slices.DeleteFunc(slices.Clone(views), func(v EventView) bool { return v.After >= next.After })
	if n := len(views); n > 0 && views[n-1].Scope == next.Scope && slices.Equal(views[n-1].Entities, next.Entities) {
		return views
	}
	views = append(views, next)
	return views[max(0, len(views)-keptEventViews):]
}

// eventViewsFrom returns the state's event views for a load that moves the subscriber from an earlier cursor to the state's.
func (st *step) eventViewsFrom(earlier string) EventViews {
	left, _ := wire.ParseCursor(earlier) // zero for a new subscriber
	start, _ := wire.ParseCursor(st.state.Cursor)
	next := EventView{After: store.ScanTime(start.BatchID).UnixMilli()}
	for _, entity := range st.engine.Reads().Entities {
		if st.plan.events[entity] {
			next.Scope = st.engine.Def.Scope
			next.Entities = append(next.Entities, entity)
		}
	}
	gap := EventView{After: store.ScanTime(left.BatchID).UnixMilli()}
	switch {
	case start.Load == nil: // it reads no events
		return st.state.EventViews.with(gap)
	case start.Load.Since == 0: // past events
		next.After = 0
	case next.After > gap.After:
		return st.state.EventViews.with(gap).with(next)
	}
	return st.state.EventViews.with(next)
}
