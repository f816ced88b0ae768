package console

import (
	"net/http"
	"slices"

	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// alert is one reason why some data is not where it belongs.
type alert struct {
	Who, Link string
	Condition condition
	Reason    string
}

// alerts returns the alerts that the user may see, the most urgent first.
func (req *request) alerts(snap *snapshot) []alert {
	var all []alert
	if hub := snap.Status.Hub; hub != nil {
		all = req.hubAlerts(hub)
	}
	for _, s := range worstFirst(snap.within(req.user.Scope)) {
		all = append(all, req.subscriberAlerts(s)...)
	}
	slices.SortStableFunc(all, func(a, b alert) int { return int(b.Condition - a.Condition) })
	return all
}

func (req *request) hubAlerts(hub *status.HubStatus) []alert {
	all := req.roleAlerts(req.lang.say("Hub %s", hub.Name), "/errors", conditionOf(hub.Activity, 0), hub.Activity)
	entities := "/errors"
	if req.may(wholeSite) {
		entities = "/entities"
	}
	for _, e := range hub.Entities {
		if e.Paused {
			all = append(all, req.roleAlerts(e.Name, entities, paused, status.Activity{})...)
		}
		if e.Problems > 0 && req.may(wholeSite) {
			reason := req.lang.say("Records that cannot be published: %s.", formatCount(e.Problems))
			all = append(all, alert{Who: e.Name, Link: "/errors", Condition: hasParked, Reason: reason})
		}
	}
	return all
}

func (req *request) subscriberAlerts(s subscriberView) []alert {
	all := req.roleAlerts(s.Name, s.Link(), s.Condition, s.Activity)
	if s.Parked > 0 {
		to := s.Link()
		if s.def != nil {
			to = link("/errors", "subscriber", s.Name)
		}
		reason := req.lang.say("Records that its target refused: %s.", formatCount(s.Parked))
		all = append(all, alert{Who: s.Name, Link: to, Condition: hasParked, Reason: reason})
	}
	return all
}

func (req *request) roleAlerts(who, to string, c condition, a status.Activity) (all []alert) {
	add := func(c condition, reason string) {
		all = append(all, alert{Who: who, Link: to, Condition: c, Reason: reason})
	}
	for _, reason := range a.Stalls {
		add(stalled, reason)
	}
	switch {
	case c == stopped:
		add(c, req.lang.say("No process runs it. Start one with: tidings run"))
	case c == silent:
		add(c, req.lang.say("It has not asked the feed for some minutes. Look at its process and its network."))
	case c == paused:
		add(c, req.lang.say("An administrator has paused it. Its changes are kept until it resumes."))
	case c != stalled && c != loading && a.LagSeconds > briefLag:
		add(behind, req.lang.say("Its oldest change has waited for %s.", req.lang.seconds(a.LagSeconds)))
	}
	return all
}

type errorsPage struct {
	Snapshot   *snapshot
	Subscriber string // if the page lists all the parked records of one
	Alerts     []alert
	Unlisted   int
	Drift      []string
	Problems   []store.Problem
	WithParked []subscriberView // the subscribers with parked records
	Parked     []parkedRecord
	Pager      pager
}

func (req *request) errorsPage() error {
	snap := req.monitor.snapshot(req.ctx)
	p := errorsPage{Snapshot: snap, Subscriber: req.field("subscriber")}
	p.WithParked = slices.DeleteFunc(snap.within(req.user.Scope), func(s subscriberView) bool {
		return s.Parked == 0 || p.Subscriber != "" && s.Name != p.Subscriber
	})
	p.WithParked = p.WithParked[:min(len(p.WithParked), pageRows)]
	if p.Subscriber != "" {
		def, err := req.subscriber(p.Subscriber)
		if err != nil {
			return err
		}
		p.Parked, err = readParkedFrom(req.ctx, req.current, def, req.offset(), pageRows+1)
		if err != nil {
			return err
		}
		p.Parked, p.Pager = paged(req, p.Parked)
	} else {
		p.Parked, p.Pager = pageOf(req, req.parked(snap))
		// Parked records have their own list on this page.
		all := slices.DeleteFunc(req.alerts(snap), func(t alert) bool { return t.Condition == hasParked })
		p.Alerts, p.Unlisted = firstRows(all, pageRows)
		if hub := snap.Status.Hub; hub != nil && req.may(wholeSite) {
			p.Drift = hub.Drift
			p.Problems = hub.Problems
		}
	}
	for i := range p.Parked {
		req.redact(&p.Parked[i].Refusal)
	}
	return render(req, http.StatusOK, "errors", p)
}

// parked returns a copy of a snapshot's parked records, for the subscribers in the user's scope.
func (req *request) parked(snap *snapshot) []parkedRecord {
	return slices.DeleteFunc(slices.Clone(snap.parked), func(p parkedRecord) bool { return !req.user.Scope.Contains(p.within) })
}

// redact removes a refusal's reason, which may quote a value, if the user may not see records' contents.
func (req *request) redact(refusal *writer.Refusal) {
	if !req.user.Contents {
		refusal.Reason = ""
	}
}

// retry applies a subscriber's parked records again.
func (req *request) retry() error {
	def, err := req.subscriber(req.r.PathValue("name"))
	if err != nil {
		return err
	}
	if err := req.audit("retry parked records", def.Name); err != nil {
		return err
	}
	return req.current.With(def, func(e *writer.Engine) error {
		before, left, err := e.RetryAll(req.ctx)
		if err != nil {
			return err
		}
		req.monitor.refresh(req.ctx)
		outcome := req.lang.say("%s: tried %s again; still parked: %s.", def.Name, formatCount(before), formatCount(left))
		if left > 0 {
			return req.warn("/errors", outcome)
		}
		return req.redirect("/errors", outcome)
	})
}
