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
	Snapshot     *snapshot
	Headline     phrase
	Tone         string
	Alerts       []alert
	Unlisted     int // alerts that are left out
	Hub          *status.HubStatus
	HubState     condition
	BacklogKnown bool
	Temporal     serviceCard
	Broker       serviceCard
	Source       string
	Summary      summary
	Subscribers  []subscriberView
	Charts       []chart
	Totals       dayTable
	TotalsUnit   phrase
}

// serviceCard shows Temporal or the broker. Its word is empty if the site does not use the service.
type serviceCard struct {
	Word  phrase
	Tone  string
	Since time.Time
}

func newServiceCard(s status.Service) serviceCard {
	switch s.State {
	case "":
		return serviceCard{}
	case status.Up:
		return serviceCard{Word: phrase("up"), Tone: "good"}
	case status.Down:
		return serviceCard{Word: phrase("down"), Tone: "bad", Since: s.Since}
	}
	return serviceCard{Word: phrase("unknown"), Tone: "idle"}
}

func (req *request) overview() error {
	snap := req.monitor.snapshot(req.ctx)
	subscribers := worstFirst(snap.within(req.user.Scope))
	data := snap.chartData[req.user.Scope]
	p := overviewPage{Snapshot: snap, Hub: snap.Status.Hub, Summary: summarize(subscribers)}
	p.Subscribers, _ = firstRows(subscribers, overviewRows)
	p.Temporal = newServiceCard(snap.Status.Temporal)
	p.Broker = newServiceCard(snap.Status.Broker)
	alerts := req.alerts(snap)
	p.Alerts, p.Unlisted = firstRows(alerts, overviewAlerts)

	if p.Hub != nil {
		p.HubState = conditionOf(p.Hub.Activity)
		p.BacklogKnown = !p.Hub.Stale
		p.Source = req.current.Revision.Hub.Source.Scheme()
		if req.current.Revision.Hub.Follow != nil {
			p.Source = req.lang.say("another hub")
		}
		p.Charts = append(p.Charts, newChart(phrase("Changes waiting"), data.backlog, snap.At, 10, decimal))
	}
	worst := mostUrgent(snap, p.Summary, alerts)
	p.Headline = conditions[worst].headline
	p.Tone = worst.Tone()
	if snap.Stale() {
		p.Headline = phrase("The present state is not known yet")
		p.Tone = "idle"
	}
	kinds := writeOutcomes
	rateTitle := phrase("Records written per second")
	p.TotalsUnit = phrase("records written to targets or removed from them")
	if data.ofHub {
		p.TotalsUnit = phrase("entries that the hub has logged")
		kinds = recordOperations
		rateTitle = phrase("Entries per second")
	}
	p.Charts = append(p.Charts,
		newChart(rateTitle, data.rates(snap.At), snap.At, 1, decimal),
		newChart(phrase("Longest lag"), data.lag, snap.At, 1, req.lang.seconds))
	p.Totals = newDayTable(data.totals, kinds, time.Now().In(zoneOf(req.current)))
	return render(req, http.StatusOK, "overview", p)
}

// mostUrgent returns the condition of a whole task, given the subscribers and the alerts that the user may see.
func mostUrgent(snap *snapshot, subscribers summary, alerts []alert) condition {
	worst := subscribers.Worst
	if hub := snap.Status.Hub; hub != nil {
		worst = max(worst, min(conditionOf(hub.Activity), behind)) // anything more urgent has an alert, which names the part at fault
	}
	for _, a := range alerts {
		worst = max(worst, a.Condition)
	}
	return worst
}
