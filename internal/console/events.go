package console

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// outcomes are store's event outcomes, in the order of an event's life.
var outcomes = []phrase{
	phrase("scheduled"), phrase("merged"), phrase("cancelled"), phrase("expired"), phrase("published"), phrase("delivered"), phrase("parked"),
}

// period is a choice of how far back events are counted.
type period struct {
	Name  string
	Title phrase
	span  time.Duration
}

var periods = []period{
	{"day", phrase("The last 24 hours"), 24 * time.Hour},
	{"week", phrase("The last 7 days"), 7 * 24 * time.Hour},
	{"month", phrase("The last 30 days"), 30 * 24 * time.Hour},
}

type eventRow struct {
	Entity, Channel string
	Counts          []int64 // by outcome
}

type heldRow struct {
	store.WaitingEvent
	Contents *contents
}

type eventsPage struct {
	Defined  bool // the hub has an entity of events
	Scope    wire.Scope
	Periods  []period
	Period   period
	Outcomes []phrase
	Rows     []eventRow
	Pager    pager
	Held     []heldRow
	MoreHeld bool
}

func (v *visit) events() error {
	scope, err := v.scope()
	if err != nil {
		return err
	}
	p := eventsPage{Scope: scope, Periods: periods, Outcomes: outcomes}
	p.Defined = slices.ContainsFunc(v.now.Revision.Entities, func(e source.Entity) bool { return e.Schema.Events })
	p.Period = periods[max(0, slices.IndexFunc(periods, func(p period) bool { return p.Name == v.field("period") }))]
	counts, err := v.now.Store.Events().Counts(v.ctx, scope, time.Now().Add(-p.Period.span))
	if err != nil {
		return err
	}
	p.Rows, p.Pager = pageOf(v, eventRows(counts))
	held, err := v.now.Store.Events().Waiting(v.ctx, scope, pageRows+1)
	if err != nil {
		return err
	}
	p.MoreHeld = len(held) > pageRows
	for _, e := range held[:min(len(held), pageRows)] {
		p.Held = append(p.Held, heldRow{e, v.contents([]byte(e.Data))})
	}
	return render(v, http.StatusOK, "events", p)
}

// eventRows adds the hours up. The hub's channel has no name in them, and so comes first.
func eventRows(counts []store.EventCount) []eventRow {
	rows := map[[2]string]eventRow{}
	for _, c := range counts {
		if c.Channel == store.HubChannel {
			c.Channel = ""
		}
		name := [2]string{c.Entity, c.Channel}
		if rows[name].Counts == nil {
			rows[name] = eventRow{c.Entity, c.Channel, make([]int64, len(outcomes))}
		}
		if i := slices.Index(outcomes, phrase(c.Outcome)); i >= 0 {
			rows[name].Counts[i] += c.Events
		}
	}
	return slices.SortedFunc(maps.Values(rows), func(a, b eventRow) int {
		return cmp.Or(cmp.Compare(a.Entity, b.Entity), cmp.Compare(a.Channel, b.Channel))
	})
}

func (v *visit) cancelEvent() error {
	id := v.r.PostForm.Get("id")
	if err := v.audit("cancel event", cut(id, briefBytes)); err != nil {
		return err
	}
	err := v.now.CancelEvent(v.ctx, v.user.Scope, id)
	if errors.Is(err, wire.ErrNotFound) {
		return refusal{http.StatusConflict, phrase("This event can no longer be cancelled. Its time has come, or it is gone already.")}
	}
	if err != nil {
		return err
	}
	return v.done("/events", v.lang.say("The event is cancelled."))
}
