package console

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/site/status"
)

// lastBatches maps each scope that a record or an event has been in to the last batch with an entry for it there.
type lastBatches map[wire.Scope]int64

// within returns the batch that a reader of the scope needs for the record's latest state, or 0 if it never was in the scope.
func (l lastBatches) within(scope wire.Scope) (last int64) {
	for s, batch := range l {
		if scope.Contains(s) {
			last = max(last, batch)
		}
	}
	return last
}

// arrival tells whether one subscriber, or one remote consumer, has a record.
type arrival struct {
	status.Arrival
	Link    string
	Result  phrase
	Tone    string // the CSS class of the result's colour
	Details string // if empty, the page shows the rows or the refusal instead
}

func (a arrival) withResult(result phrase, tone, details string) arrival {
	a.Result = result
	a.Tone = tone
	a.Details = details
	return a
}

func (req *request) notYetArrived(a arrival, batch int64) arrival {
	details := req.lang.say("It has yet to take batch %s, which has the latest state.", strconv.FormatInt(batch, 10))
	return a.withResult(phrase("on its way"), "warn", details)
}

// arrivals describes a record's state at each of the site's own subscribers that the user may see.
func (req *request) arrivals(traced []status.Arrival, last lastBatches) (all []arrival) {
	for _, t := range traced {
		def, err := req.subscriber(t.Subscriber)
		if err != nil {
			continue
		}
		var due int64
		if def.Feed == "" { // another hub numbers its batches differently
			due = last.within(def.Scope)
			if due == 0 && len(last) > 0 {
				continue // the record has never been in this subscriber's scope
			}
		}
		all = append(all, req.arrivalAt(t, due))
	}
	return all
}

// arrivalAt describes a record's state at one subscriber. due is the batch with its latest state, or 0 if that is unknown.
func (req *request) arrivalAt(t status.Arrival, due int64) arrival {
	a := arrival{Arrival: t, Link: "/subscribers/" + t.Subscriber}
	for i, row := range a.Rows {
		a.Rows[i].Table = strings.ReplaceAll(row.Table, "`", "")
		if !req.user.Contents {
			a.Rows[i].Key = "" // a rule may have made it of any column
		}
	}
	switch {
	case a.Unread != "":
		return a.withResult(phrase("unknown"), "bad", a.Unread)
	case a.Parked != nil:
		req.redact(&a.Parked.Refusal)
		return a.withResult(resultParked, "warn", "")
	case max(a.Version, a.Reached) < due:
		return req.notYetArrived(a, due)
	case a.Event && due > 0:
		return a.withResult(phrase("taken"), "good", req.lang.say("It has read past batch %s.", strconv.FormatInt(due, 10)))
	case a.Event:
		return a.withResult(phrase("not parked"), "idle", req.lang.say("It has read past batch %s.", strconv.FormatInt(a.Reached, 10)))
	case a.Version == 0:
		return a.withResult(phrase("not received"), "idle", req.lang.say("It is still on its way, or outside the scope."))
	case a.Removed:
		return a.withResult(phrase("removed"), "idle", req.lang.say("It was deleted, or has left the scope."))
	case len(a.Rows) == 0:
		return a.withResult(phrase("filtered out"), "idle", req.lang.say("No rule makes a row of it."))
	}
	return a.withResult(phrase("written"), "good", "")
}

// remoteArrivals describes a record's state at each remote consumer whose grant covers it, from its reported position.
func (req *request) remoteArrivals(entity string, last lastBatches) (all []arrival) {
	for _, s := range req.monitor.snapshot(req.ctx).within(req.user.Scope) {
		due := last.within(s.Scope)
		coversEntity := len(s.entities) == 0 || slices.Contains(s.entities, entity)
		if s.Grant == "" || due == 0 || !coversEntity || len(all) == pageRows {
			continue
		}
		a := arrival{Arrival: status.Arrival{Subscriber: s.Name}, Link: s.Link()}
		switch {
		case !s.Known():
			a = a.withResult(phrase("never seen"), "idle", req.lang.say("No holder of its grant has told a position."))
		case s.Batch < due || s.State == status.Loading:
			a = req.notYetArrived(a, due)
		case s.Parked > 0:
			details := req.lang.say("It has read past batch %s, but has parked some records. Its own console lists them.",
				strconv.FormatInt(due, 10))
			a = a.withResult(phrase("unknown"), "warn", details)
		default:
			a = a.withResult(phrase("taken"), "good", req.lang.say("It has read past batch %s.", strconv.FormatInt(due, 10)))
		}
		all = append(all, a)
	}
	return all
}
