package console

import (
	"net/http"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
)

type errorsPage struct {
	Snapshot   *snapshot
	Subscriber string // if the page is about the parked records of one
	Key        string // if it searches for parked records
	Whole      bool   // it has more than parked records, and refreshes itself

	Alerts   []alert
	Unlisted int
	Drift    []string
	Problems []store.Problem

	WithParked    []subscriberView // those that have parked records, or cannot tell
	UnlistedWith  int
	Parked        parkedList
	NothingParked bool // every target has just said so
}

func (req *request) errorsPage() error {
	snap := req.monitor.snapshot(req.ctx)
	p := errorsPage{Snapshot: snap, Subscriber: req.field("subscriber"), Key: req.field("key")}
	p.Whole = p.Subscriber == "" && p.Key == "" && req.field("at") == ""
	withParked := slices.DeleteFunc(snap.within(req.user.Scope), func(s subscriberView) bool {
		return s.Parked == 0 && !s.Outdated || p.Subscriber != "" && (s.Name != p.Subscriber || s.def == nil)
	})
	p.WithParked, p.UnlistedWith = firstRows(withParked, pageRows)

	defs, err := req.targetsToList(withParked)
	if err != nil {
		return err
	}
	p.Parked, err = req.listParked(defs)
	if err != nil {
		return err
	}
	p.NothingParked = len(withParked)+len(p.Parked.Records)+len(p.Parked.Failures) == 0 && !snap.Stale()

	if p.Whole {
		// Parked records have their own list on this page.
		all := slices.DeleteFunc(req.alerts(snap), func(t alert) bool { return t.Condition == hasParked })
		p.Alerts, p.Unlisted = firstRows(all, pageRows)
	}
	if hub := snap.Status.Hub; hub != nil && p.Whole && req.may(wholeSite) {
		p.Drift = slices.Concat(hub.Drift, hub.Tables)
		p.Problems = hub.Problems
	}
	return render(req, http.StatusOK, "errors", p)
}

// targetsToList returns the subscriber that the request names, or else those with parked records whose targets answer.
func (req *request) targetsToList(withParked []subscriberView) ([]config.Subscriber, error) {
	if name := req.field("subscriber"); name != "" {
		def, err := req.subscriber(name)
		return []config.Subscriber{def}, err
	}
	var defs []config.Subscriber
	for _, s := range withParked {
		if s.def != nil && !s.Outdated {
			defs = append(defs, *s.def)
		}
	}
	return defs, nil
}
