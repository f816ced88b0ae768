package console

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// outcomes are the outcomes that the store counts for events, in the order in which they can occur.
var outcomes = []phrase{
	phrase("scheduled"), phrase("merged"), phrase("cancelled"), phrase("expired"),
	phrase("published"), phrase("delivered"), phrase("parked"),
}

// period is a choice of how far back events are counted.
type period struct {
	Name  string
	Title phrase
	span  time.Duration
}

var periods = []period{
	{Name: "day", Title: phrase("The last 24 hours"), span: 24 * time.Hour},
	{Name: "week", Title: phrase("The last 7 days"), span: 7 * 24 * time.Hour},
	{Name: "month", Title: phrase("The last 30 days"), span: 30 * 24 * time.Hour},
}

type eventRow struct {
	Entity, Channel string
	Counts          []int64 // by outcome
}

type waitingRow struct {
	store.WaitingEvent
	Contents *contents
}

type eventsPage struct {
	Defined      bool // the hub has an entity of events
	Scope        wire.Scope
	Periods      []period
	Period       period
	Outcomes     []phrase
	Key          string
	Uncounted    bool       // the scope is too deep to have counts
	CountedIn    wire.Scope // the scope whose counts include it, if the user may see that
	Rows         []eventRow
	Pager        pager
	Waiting      []waitingRow
	WaitingPager pager
}

func (req *request) events() error {
	scope, err := req.scope()
	if err != nil {
		return err
	}
	p := eventsPage{Scope: scope, Key: req.field("key"), Periods: periods, Outcomes: outcomes}
	p.Defined = slices.ContainsFunc(req.current.Revision.Entities, func(e source.Entity) bool { return e.Schema.Events })
	p.Period = periods[max(0, slices.IndexFunc(periods, func(p period) bool { return p.Name == req.field("period") }))]
	counted := store.CountedScope(scope)
	p.Uncounted = counted != scope
	if req.user.Scope.Contains(counted) {
		p.CountedIn = counted
	}
	counts, err := req.current.Store.Events().Counts(req.ctx, scope, time.Now().Add(-p.Period.span))
	if err != nil {
		return err
	}
	rows := eventRows(counts)
	p.Rows, p.Pager = pagedBy(req, "counts", rows[min(len(rows), req.offsetBy("counts")):])

	filter := store.WaitingFilter{Within: scope, ID: strings.ToLower(p.Key), Offset: req.offset(), Limit: pageRows + 1}
	if req.user.Contents {
		filter.MergeKey = p.Key
	}
	waiting, err := req.current.Store.Events().Search(req.ctx, filter)
	if err != nil {
		return err
	}
	waiting, p.WaitingPager = paged(req, waiting)
	for _, e := range waiting {
		p.Waiting = append(p.Waiting, waitingRow{WaitingEvent: e, Contents: req.contents([]byte(e.Data))})
	}
	return render(req, http.StatusOK, "events", p)
}

// eventRows sums hourly counts by entity and channel. The hub's own channel gets an empty name, so it sorts first.
func eventRows(counts []store.EventCount) []eventRow {
	rows := map[[2]string]eventRow{}
	for _, c := range counts {
		if c.Channel == store.HubChannel {
			c.Channel = ""
		}
		name := [2]string{c.Entity, c.Channel}
		if rows[name].Counts == nil {
			rows[name] = eventRow{Entity: c.Entity, Channel: c.Channel, Counts: make([]int64, len(outcomes))}
		}
		if i := slices.Index(outcomes, phrase(c.Outcome)); i >= 0 {
			rows[name].Counts[i] += c.Events
		}
	}
	return slices.SortedFunc(maps.Values(rows), func(a, b eventRow) int {
		return cmp.Or(cmp.Compare(a.Entity, b.Entity), cmp.Compare(a.Channel, b.Channel))
	})
}

func (req *request) cancelEvent() error {
	id := req.r.PostForm.Get("id")
	if err := req.audit("cancel event", truncate(id, briefBytes)); err != nil {
		return err
	}
	err := req.current.CancelEvent(req.ctx, req.user.Scope, id)
	if errors.Is(err, wire.ErrNotFound) {
		return newUserError(http.StatusConflict, phrase("This event can no longer be cancelled. Its time has come, or it is gone already."))
	}
	if err != nil {
		return err
	}
	return req.redirect(cmp.Or(req.field("next"), req.link("/events")), req.lang.say("The event is cancelled."))
}
