package console

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/site/status"
)

// lastBatches has, for each scope that a record or an event has been in, the last batch that told of it there.
type lastBatches map[wire.Scope]int64

// within returns the batch that the reader of a scope must have passed, or 0 if none concerns it.
func (l lastBatches) within(scope wire.Scope) (last int64) {
	for s, batch := range l {
		if scope.Contains(s) {
			last = max(last, batch)
		}
	}
	return last
}

// arrival tells whether one subscriber, or one consumer elsewhere, has a record.
type arrival struct {
	status.Arrival
	Link    string
	Result  phrase
	Tone    string
	Details string // if empty, the rows or the refusal tell
}

func (a arrival) as(result phrase, tone, details string) arrival {
	a.Result, a.Tone, a.Details = result, tone, details
	return a
}

func (v *visit) underWay(a arrival, batch int64) arrival {
	return a.as(phrase("on its way"), "warn", v.lang.say("It has yet to take batch %s, which has the latest state.", strconv.FormatInt(batch, 10)))
}

// arrivals judges what the site's own subscribers say of a record.
func (v *visit) arrivals(traced []status.Arrival, last lastBatches) (all []arrival) {
	for _, t := range traced {
		def, err := v.subscriber(t.Subscriber)
		if err != nil {
			continue
		}
		var due int64
		if def.Feed == "" { // another hub numbers its batches differently
			if due = last.within(def.Scope); due == 0 && len(last) > 0 {
				continue
			}
		}
		all = append(all, v.judged(t, due))
	}
	return all
}

func (v *visit) judged(t status.Arrival, due int64) arrival {
	a := arrival{Arrival: t, Link: "/subscribers/" + t.Subscriber}
	for i, row := range a.Rows {
		if a.Rows[i].Table = strings.ReplaceAll(row.Table, "`", ""); !v.user.Contents {
			a.Rows[i].Key = "" // a rule may have made it of any column
		}
	}
	switch {
	case a.Unread != "":
		return a.as(phrase("unknown"), "bad", a.Unread)
	case a.Parked != nil:
		v.veil(&a.Parked.Refusal)
		return a.as(refused, "warn", "")
	case max(a.Version, a.Reached) < due:
		return v.underWay(a, due)
	case a.Event && due > 0:
		return a.as(phrase("taken"), "good", v.lang.say("It has read past batch %s.", strconv.FormatInt(due, 10)))
	case a.Event:
		return a.as(phrase("not parked"), "idle", v.lang.say("It has read past batch %s.", strconv.FormatInt(a.Reached, 10)))
	case a.Version == 0:
		return a.as(phrase("not received"), "idle", v.lang.say("It is still on its way, or outside the scope."))
	case a.Removed:
		return a.as(phrase("removed"), "idle", v.lang.say("It was deleted, or has left the scope."))
	case len(a.Rows) == 0:
		return a.as(phrase("filtered out"), "idle", v.lang.say("No rule makes a row of it."))
	}
	return a.as(phrase("written"), "good", "")
}

// arrivalsElsewhere judges the holders of the grants that cover a record, by the positions that they report.
func (v *visit) arrivalsElsewhere(entity string, last lastBatches) (all []arrival) {
	for _, s := range v.monitor.reading(v.ctx).within(v.user.Scope) {
		due := last.within(s.Scope)
		if s.Grant == "" || due == 0 || len(s.entities) > 0 && !slices.Contains(s.entities, entity) || len(all) == pageRows {
			continue
		}
		a := arrival{Arrival: status.Arrival{Subscriber: s.Name}, Link: s.Link()}
		switch {
		case !s.Known():
			a = a.as(phrase("never seen"), "idle", v.lang.say("No holder of its grant has told a position."))
		case s.Batch < due || s.State == status.Loading:
			a = v.underWay(a, due)
		case s.Parked > 0:
			a = a.as(phrase("unknown"), "warn", v.lang.say("It has read past batch %s, but has parked some records. Its own console lists them.", strconv.FormatInt(due, 10)))
		default:
			a = a.as(phrase("taken"), "good", v.lang.say("It has read past batch %s.", strconv.FormatInt(due, 10)))
		}
		all = append(all, a)
	}
	return all
}
