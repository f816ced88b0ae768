package console

import (
	"net/http"
	"slices"
	"time"

	"github.com/tidings/tidings/internal/site/status"
)

const (
	overviewRows    = 8
	overviewReasons = 5
)

var (
	ofRecords  = []phrase{phrase("insert"), phrase("update"), phrase("delete"), phrase("leave")}
	operations = append(slices.Clip(ofRecords), phrase("event"))
	writings   = []phrase{phrase("written"), phrase("removed")}
)

type overviewPage struct {
	Reading     *reading
	Verdict     phrase
	Tone        string
	Troubles    []trouble
	Unlisted    int // troubles
	Hub         *status.HubStatus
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

	worst := max(p.Summary.Worst, upToDate)
	if p.Hub != nil {
		p.HubState, p.Source = conditionOf(p.Hub.Activity, 0), v.now.Revision.Hub.Source.Scheme()
		if v.now.Revision.Hub.Follow != nil {
			p.Source = v.lang.say("another hub")
		}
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
		kinds, rate = ofRecords, phrase("Entries per second")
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
	silent:   phrase("A consumer has gone silent"),
	stopped:  phrase("Part of the sync is not running"),
	stalled:  phrase("The sync is stalled"),
}
