package console

import (
	"context"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
)

const (
	chartWindow = 15 * time.Minute
	rateSpan    = 10 * time.Second
	totalDays   = 7
)

// chartData has the numbers behind one scope's charts. For the whole site, it counts the entries that the hub has logged.
// For a narrower scope, or a site without a hub, it counts the records that the subscribers have written.
type chartData struct {
	backlog, lag []point
	rate         []store.Total
	totals       []store.Total
	ofHub        bool      // rate and totals count the hub's entries
	totalsReadAt time.Time // the subscribers' totals are slow to read, so they are read once a minute
}

// updated returns a copy of the data that includes a new snapshot.
func (data chartData) updated(ctx context.Context, s *site.Site, snap *snapshot, scope wire.Scope) (_ chartData, err error) {
	lag := summarize(snap.within(scope)).LagSeconds
	if hub := snap.Status.Hub; hub != nil {
		data.backlog = withPoint(data.backlog, point{at: snap.At, value: float64(hub.Backlog)})
		lag = max(lag, hub.LagSeconds)
	}
	data.lag = withPoint(data.lag, point{at: snap.At, value: lag})

	windowStart := snap.At.Add(-chartWindow).Truncate(rateSpan)
	firstDay := midnight(snap.At.In(zoneOf(s)), 1-totalDays)
	data.ofHub = s.Hub != nil && scope == ""
	if data.ofHub {
		data.rate, err = s.Store.Log().RecentTotals(ctx, windowStart, rateSpan)
		if err != nil {
			return data, err
		}
		data.totals, err = s.Store.Log().Totals(ctx, firstDay)
		return data, err
	}
	names := subscribersIn(s, scope)
	data.rate, err = s.Store.Applies().Totals(ctx, names, windowStart, rateSpan)
	if err != nil {
		return data, err
	}
	if time.Since(data.totalsReadAt) <= time.Minute {
		return data, nil
	}
	data.totals, err = s.Store.Applies().Totals(ctx, names, firstDay, time.Hour)
	data.totalsReadAt = snap.At
	return data, err
}

// withPoint returns a copy of a series with one more point, and without those that have left the chart.
func withPoint(series []point, p point) []point {
	return append(slices.DeleteFunc(slices.Clone(series), func(old point) bool { return p.at.Sub(old.at) > chartWindow }), p)
}

// rates returns the count per second in each rateSpan of the chart's window that has ended by now.
func (data chartData) rates(now time.Time) []point {
	counts := map[int64]int64{}
	for _, t := range data.rate {
		counts[t.At.Unix()] += t.Count
	}
	var series []point
	for at := now.Add(-chartWindow).Truncate(rateSpan); !at.Add(rateSpan).After(now); at = at.Add(rateSpan) {
		series = append(series, point{at: at.Add(rateSpan), value: float64(counts[at.Unix()]) / rateSpan.Seconds()})
	}
	return series
}

// midnight returns the start of the day that lies some days after a time's own.
func midnight(t time.Time, days int) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day()+days, 0, 0, 0, 0, t.Location())
}

// subscribersIn names the site's own subscribers within a scope.
func subscribersIn(s *site.Site, scope wire.Scope) (names []string) {
	for _, def := range s.Revision.Subscribers {
		if scope.Contains(def.Scope) {
			names = append(names, def.Name)
		}
	}
	return names
}
