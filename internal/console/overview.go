package console

import (
	"net/http"
	"slices"
	"time"

	"github.com/tidings/tidings/internal/site/status"
)

const (
	overviewRows   = 8
	overviewAlerts = 5
)

var (
	recordOperations = []phrase{phrase("insert"), phrase("update"), phrase("delete"), phrase("leave")}
	operations       = append(slices.Clip(recordOperations), phrase("event"))
	writeOutcomes    = []phrase{phrase("written"), phrase("removed")}
)

type overviewPage struct {
	Snapshot    *snapshot
	Headline    phrase
	Tone        string
	Alerts      []alert
	Unlisted    int // alerts that are left out
	Hub         *status.HubStatus
	HubState    condition
	Source      string
	Summary     summary
	Subscribers []subscriberView
	Charts      []chart
	Totals      dayTable
}

func (req *request) overview() error {
	snap := req.monitor.snapshot(req.ctx)
	subscribers := worstFirst(snap.within(req.user.Scope))
	data := snap.chartData[req.user.Scope]
	p := overviewPage{Snapshot: snap, Hub: snap.Status.Hub, Summary: summarize(subscribers)}
	p.Subscribers, _ = firstRows(subscribers, overviewRows)
	alerts := req.alerts(snap)
	p.Alerts, p.Unlisted = firstRows(alerts, overviewAlerts)

	worst := max(p.Summary.Worst, upToDate)
	if p.Hub != nil {
		p.HubState = conditionOf(p.Hub.Activity, 0)
		p.Source = req.current.Revision.Hub.Source.Scheme()
		if req.current.Revision.Hub.Follow != nil {
			p.Source = req.lang.say("another hub")
		}
		worst = max(worst, p.HubState)
		p.Charts = append(p.Charts, newChart(phrase("Changes waiting"), data.backlog, snap.At, 10, decimal))
	}
	for _, t := range alerts {
		worst = max(worst, t.Condition)
	}
	p.Headline = headlines[worst]
	p.Tone = worst.Tone()
	if snap.Stale() {
		p.Headline = phrase("The present state is not known yet")
		p.Tone = "idle"
	}
	kinds := writeOutcomes
	rateTitle := phrase("Records written per second")
	if data.ofHub {
		kinds = recordOperations
		rateTitle = phrase("Entries per second")
	}
	p.Charts = append(p.Charts,
		newChart(rateTitle, data.rates(snap.At), snap.At, 1, decimal),
		newChart(phrase("Longest lag"), data.lag, snap.At, 1, req.lang.seconds))
	p.Totals = newDayTable(data.totals, kinds, time.Now().In(zoneOf(req.current)))
	return render(req, http.StatusOK, "overview", p)
}

var headlines = map[condition]phrase{
	upToDate:  phrase("Everything is up to date"),
	syncing:   phrase("Changes are flowing"),
	loading:   phrase("Records are being loaded"),
	paused:    phrase("Part of the sync is paused"),
	behind:    phrase("Some data is late"),
	hasParked: phrase("Some records have not arrived"),
	silent:    phrase("A consumer has gone silent"),
	stopped:   phrase("Part of the sync is not running"),
	stalled:   phrase("The sync is stalled"),
}
