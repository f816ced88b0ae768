package console

import (
	"slices"
	"time"

	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/store"
)

// alert is one reason why some data is not where it belongs.
type alert struct {
	Who, Link string
	Condition condition
	Reason    string
	Since     time.Time // zero if it is not known
}

// alerts returns the alerts that the user may see, the most urgent first. A cause is listed once, where it lies,
// and not again for each subscriber that it holds back.
func (req *request) alerts(snap *snapshot) []alert {
	current := snap.Status
	all := req.serviceAlerts(current)
	var listed []status.Reason
	isListed := func(r status.Reason) bool {
		return r.Part == status.PartTemporal && current.Temporal.NeedsAttention() ||
			r.Part == status.PartBroker && current.Broker.NeedsAttention() ||
			slices.ContainsFunc(listed, func(l status.Reason) bool { return l.Entity == r.Entity && l.Text == r.Text })
	}
	if current.Hub != nil {
		all = append(all, req.hubAlerts(current.Hub, isListed)...)
		// A scoped account does not get the hub's count of unpublishable records, so it needs those of its subscribers.
		listed = slices.DeleteFunc(slices.Clone(current.Hub.Reasons), func(r status.Reason) bool {
			return !req.may(wholeSite) && hasEntityAlert(current.Hub, r)
		})
	}
	for _, s := range worstFirst(snap.within(req.user.Scope)) {
		all = append(all, req.subscriberAlerts(s, isListed)...)
	}
	slices.SortStableFunc(all, func(a, b alert) int { return int(b.Condition - a.Condition) })
	return all
}

// serviceAlerts covers Temporal, the broker and the processes. Their errors may name any subscriber, so a scoped account gets none.
func (req *request) serviceAlerts(current status.Status) (all []alert) {
	add := func(who string, s status.Service, c condition, effect phrase) {
		if !s.NeedsAttention() {
			return
		}
		reason := req.lang.say(effect)
		if req.may(wholeSite) {
			reason += " " + s.Text
		}
		all = append(all, alert{Who: who, Link: req.link("/errors"), Condition: c, Reason: reason, Since: s.Since})
	}
	add("Temporal", current.Temporal, temporalDown, phrase("Changes wait until it is back. None is lost."))
	add(req.lang.say("Broker"), current.Broker, brokerDown, phrase("Subscribers still receive, from the feed. MQTT listeners wait."))
	if !req.may(wholeSite) {
		return all
	}
	for _, r := range current.Reasons {
		who := req.lang.say("Process")
		all = append(all, alert{Who: who, Link: req.link("/errors"), Condition: stalled, Reason: r.String(), Since: r.Since})
	}
	return all
}

func (req *request) hubAlerts(hub *status.HubStatus, omit func(status.Reason) bool) []alert {
	all := req.roleAlerts(req.lang.say("Hub %s", hub.Name), req.link("/errors"), hub.Activity, func(r status.Reason) bool {
		return omit(r) || hasEntityAlert(hub, r)
	})
	entities := req.link("/errors")
	if req.may(wholeSite) {
		entities = req.link("/entities")
	}
	for _, e := range hub.Entities {
		if e.Paused {
			all = append(all, alert{Who: e.Name, Link: entities, Condition: paused, Reason: req.lang.say(explanations[paused])})
		}
		if e.Problems > 0 && req.may(wholeSite) {
			reason := req.lang.say("Records that cannot be published: %s.", formatCount(e.Problems))
			all = append(all, alert{Who: e.Name, Link: req.link("/errors"), Condition: hasParked, Reason: reason})
		}
	}
	return all
}

// hasEntityAlert reports whether a reason is an entity's pause or its unpublishable records, which hubAlerts puts in its own words.
func hasEntityAlert(hub *status.HubStatus, r status.Reason) bool {
	return r.Part == status.PartHub && slices.ContainsFunc(hub.Entities, func(e store.EntityState) bool {
		return e.Name == r.Entity && (e.Paused || e.Problems > 0)
	})
}

func (req *request) subscriberAlerts(s subscriberView, omit func(status.Reason) bool) []alert {
	all := req.roleAlerts(s.Name, s.Link(), s.Activity, omit)
	add := func(c condition, to, reason string) {
		if s.def == nil {
			to = s.Link()
		}
		all = append(all, alert{Who: s.Name, Link: to, Condition: c, Reason: reason})
	}
	if s.Parked > 0 {
		add(hasParked, req.link("/errors", "subscriber", s.Name),
			req.lang.say("Records that its target refused: %s.", formatCount(s.Parked)))
	}
	if s.Differences > 0 {
		add(different, req.link("/verify", "subscriber", s.Name),
			req.lang.say("Differences that its last verification left: %s. Repair them, or verify again.", formatCount(s.Differences)))
	}
	return all
}

// explanations are shown for the conditions that need no other reason.
var explanations = map[condition]phrase{
	starting: phrase("A process is about to run it."),
	stopped:  phrase("No process runs it. Start one with: tidings run"),
	silent:   phrase("It has not asked the feed for some minutes. Look at its process and its network."),
	paused:   phrase("An administrator has paused it. Its changes are kept until it resumes."),
}

func (req *request) roleAlerts(who, to string, a status.Activity, omit func(status.Reason) bool) (all []alert) {
	c := conditionOf(a)
	if c == different { // the differences have an alert of their own; any reason here holds changes back
		c = behind
	}
	add := func(reason string, since time.Time) {
		all = append(all, alert{Who: who, Link: to, Condition: c, Reason: reason, Since: since})
	}
	if explanation, exists := explanations[c]; exists {
		add(req.lang.say(explanation), time.Time{})
	}
	for _, r := range a.Reasons {
		if !omit(r) {
			add(r.String(), r.Since)
		}
	}
	if conditionOf(a) == behind && len(a.Reasons) == 0 {
		add(req.lang.say("Its oldest change has waited for %s.", req.lang.seconds(a.LagSeconds)), time.Time{})
	}
	return all
}
