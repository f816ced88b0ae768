package console

import (
	"net/http"
	"slices"
	"time"

	"github.com/tidings/tidings/internal/site"
)

const (
	overviewRows    = 8
	overviewReasons = 5
)

var (
	operations = []phrase{phrase("insert"), phrase("update"), phrase("delete"), phrase("leave"), phrase("event")}
	writings   = []phrase{phrase("written"), phrase("removed")}
)

// trouble is one reason why some data is not where it belongs.
type trouble struct {
	Who, Link string
	Condition condition
	Reason    string
}

type overviewPage struct {
	Reading     *reading
	Verdict     phrase
	Tone        string
	Troubles    []trouble
	Unlisted    int // troubles
	Hub         *site.HubStatus
	HubState    condition
	Source      string
	Summary     summary
	Subscribers []standing
	Charts      []chart
	Totals      dayTable
}

func (v *visit) overview() error {
	r := v.monitor.reading(v.ctx)
	subscribers, f := worstFirst(r.within(v.user.Scope)), r.figures[v.user.Scope]
	p := overviewPage{Reading: r, Hub: r.Status.Hub, Summary: summarize(subscribers), Subscribers: subscribers[:min(len(subscribers), overviewRows)]}
	troubles := v.troubles(r)
	p.Troubles, p.Unlisted = troubles[:min(len(troubles), overviewReasons)], max(0, len(troubles)-overviewReasons)

	worst := p.Summary.Worst
	if p.Hub != nil {
		p.HubState, p.Source = conditionOf(p.Hub.Activity, 0), v.now.Revision.Hub.Source.Scheme()
		worst = max(worst, p.HubState)
		p.Charts = append(p.Charts, newChart(phrase("Changes waiting"), f.backlog, r.At, 10, decimal))
	}
	for _, t := range troubles {
		worst = max(worst, t.Condition)
	}
	if p.Verdict, p.Tone = verdicts[worst], worst.Tone(); r.Stale() {
		p.Verdict, p.Tone = phrase("The present state is not known yet"), "idle"
	}
	kinds, rate := writings, phrase("Records written per second")
	if f.ofHub {
		kinds, rate = operations, phrase("Entries per second")
	}
	p.Charts = append(p.Charts, newChart(rate, f.rates(r.At), r.At, 1, decimal), newChart(phrase("Longest lag"), f.lag, r.At, 1, v.lang.seconds))
	p.Totals = newDayTable(f.totals, kinds, time.Now().In(zoneOf(v.now)))
	return render(v, http.StatusOK, "overview", p)
}

var verdicts = map[condition]phrase{
	upToDate: phrase("Everything is up to date"),
	syncing:  phrase("Changes are flowing"),
	loading:  phrase("Records are being loaded"),
	paused:   phrase("Part of the sync is paused"),
	behind:   phrase("Some data is late"),
	refusing: phrase("Some records have not arrived"),
	stopped:  phrase("Part of the sync is not running"),
	stalled:  phrase("The sync is stalled"),
}

// troubles returns all that the user may know of what holds data back, the worst first.
func (v *visit) troubles(r *reading) []trouble {
	var all []trouble
	if hub := r.Status.Hub; hub != nil {
		all = v.hubTroubles(hub)
	}
	for _, s := range worstFirst(r.within(v.user.Scope)) {
		who := trouble{Who: s.Name, Link: "/subscribers/" + s.Name}
		all = append(all, v.roleTroubles(who, s.Activity)...)
		if s.Parked > 0 {
			all = append(all, trouble{s.Name, link("/errors", "subscriber", s.Name), refusing, v.lang.say("Records that its target refused: %s.", grouped(s.Parked))})
		}
	}
	slices.SortStableFunc(all, func(a, b trouble) int { return int(b.Condition - a.Condition) })
	return all
}

func (v *visit) hubTroubles(hub *site.HubStatus) []trouble {
	who := trouble{Who: v.lang.say("Hub %s", hub.Name), Link: "/errors"}
	all := v.roleTroubles(who, hub.Activity)
	for _, e := range hub.Entities {
		if e.Problems > 0 && v.may(wholeSite) {
			all = append(all, trouble{e.Name, "/errors", refusing, v.lang.say("Records that cannot be published: %s.", grouped(e.Problems))})
		}
	}
	return all
}

func (v *visit) roleTroubles(who trouble, a site.Activity) (all []trouble) {
	add := func(c condition, reason string) { all = append(all, trouble{who.Who, who.Link, c, reason}) }
	for _, reason := range a.Stalls {
		add(stalled, reason)
	}
	switch c := conditionOf(a, 0); c {
	case stopped:
		add(c, v.lang.say("No process runs it. Start one with: tidings run"))
	case paused:
		add(c, v.lang.say("An administrator has paused it. Its changes are kept until it resumes."))
	case behind:
		add(c, v.lang.say("Its oldest change has waited for %s.", v.lang.seconds(a.LagSeconds)))
	}
	return all
}
