package console

import (
	"net/http"
	"slices"

	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// trouble is one reason why some data is not where it belongs.
type trouble struct {
	Who, Link string
	Condition condition
	Reason    string
}

// troubles returns all that the user may know of what holds data back, the worst first.
func (v *visit) troubles(r *reading) []trouble {
	var all []trouble
	if hub := r.Status.Hub; hub != nil {
		all = v.hubTroubles(hub)
	}
	for _, s := range worstFirst(r.within(v.user.Scope)) {
		all = append(all, v.subscriberTroubles(s)...)
	}
	slices.SortStableFunc(all, func(a, b trouble) int { return int(b.Condition - a.Condition) })
	return all
}

func (v *visit) hubTroubles(hub *status.HubStatus) []trouble {
	all := v.roleTroubles(v.lang.say("Hub %s", hub.Name), "/errors", conditionOf(hub.Activity, 0), hub.Activity)
	entities := "/errors"
	if v.may(wholeSite) {
		entities = "/entities"
	}
	for _, e := range hub.Entities {
		if e.Paused {
			all = append(all, v.roleTroubles(e.Name, entities, paused, status.Activity{})...)
		}
		if e.Problems > 0 && v.may(wholeSite) {
			all = append(all, trouble{e.Name, "/errors", refusing, v.lang.say("Records that cannot be published: %s.", grouped(e.Problems))})
		}
	}
	return all
}

func (v *visit) subscriberTroubles(s standing) []trouble {
	all := v.roleTroubles(s.Name, s.Link(), s.Condition, s.Activity)
	if s.Parked > 0 {
		to := s.Link()
		if s.def != nil {
			to = link("/errors", "subscriber", s.Name)
		}
		all = append(all, trouble{s.Name, to, refusing, v.lang.say("Records that its target refused: %s.", grouped(s.Parked))})
	}
	return all
}

func (v *visit) roleTroubles(who, to string, c condition, a status.Activity) (all []trouble) {
	add := func(c condition, reason string) { all = append(all, trouble{who, to, c, reason}) }
	for _, reason := range a.Stalls {
		add(stalled, reason)
	}
	switch {
	case c == stopped:
		add(c, v.lang.say("No process runs it. Start one with: tidings run"))
	case c == silent:
		add(c, v.lang.say("It has not asked the feed for some minutes. Look at its process and its network."))
	case c == paused:
		add(c, v.lang.say("An administrator has paused it. Its changes are kept until it resumes."))
	case c != stalled && c != loading && a.LagSeconds > briefLag:
		add(behind, v.lang.say("Its oldest change has waited for %s.", v.lang.seconds(a.LagSeconds)))
	}
	return all
}

type errorsPage struct {
	Reading    *reading
	Subscriber string // if the page lists all the parked records of one
	Troubles   []trouble
	Unlisted   int
	Drift      []string
	Problems   []store.Problem
	Holders    []standing // the subscribers with parked records
	Parked     []parkedRecord
	Pager      pager
}

func (v *visit) errorsPage() error {
	r := v.monitor.reading(v.ctx)
	p := errorsPage{Reading: r, Subscriber: v.field("subscriber")}
	p.Holders = slices.DeleteFunc(r.within(v.user.Scope), func(s standing) bool {
		return s.Parked == 0 || p.Subscriber != "" && s.Name != p.Subscriber
	})
	p.Holders = p.Holders[:min(len(p.Holders), pageRows)]
	if p.Subscriber != "" {
		def, err := v.subscriber(p.Subscriber)
		if err == nil {
			p.Parked, err = parkedOf(v.ctx, v.now, def, v.skipped(), pageRows+1)
		}
		if err != nil {
			return err
		}
		p.Parked, p.Pager = paged(v, p.Parked)
	} else {
		p.Parked, p.Pager = pageOf(v, v.parked(r))
		all := slices.DeleteFunc(v.troubles(r), func(t trouble) bool { return t.Condition == refusing }) // listed below
		p.Troubles, p.Unlisted = all[:min(len(all), pageRows)], max(0, len(all)-pageRows)
		if hub := r.Status.Hub; hub != nil && v.may(wholeSite) {
			p.Drift, p.Problems = hub.Drift, hub.Problems
		}
	}
	for i := range p.Parked {
		v.veil(&p.Parked[i].Refusal)
	}
	return render(v, http.StatusOK, "errors", p)
}

// parked returns a copy of a reading's parked records, of the subscribers that the user sees.
func (v *visit) parked(r *reading) []parkedRecord {
	return slices.DeleteFunc(slices.Clone(r.parked), func(p parkedRecord) bool { return !v.user.Scope.Contains(p.within) })
}

// veil takes out a reason, which may quote a value, for a user who may not see contents.
func (v *visit) veil(r *writer.Refusal) {
	if !v.user.Contents {
		r.Reason = ""
	}
}

func (v *visit) retry() error {
	def, err := v.subscriber(v.r.PathValue("name"))
	if err == nil {
		err = v.audit("retry parked records", def.Name)
	}
	if err != nil {
		return err
	}
	return v.now.With(def, func(e *writer.Engine) error {
		before, left, err := e.RetryAll(v.ctx)
		if err != nil {
			return err
		}
		v.monitor.refresh(v.ctx)
		return v.done("/errors", v.lang.say("%s: tried %s again; still parked: %s.", def.Name, grouped(before), grouped(left)))
	})
}
