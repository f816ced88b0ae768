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

// figures are the numbers behind one scope's charts. The whole site's count what the hub has logged.
// A narrower scope's, and those of a site without a hub, count what the subscribers have written.
type figures struct {
	backlog, lag []point
	rate         []store.Total
	totals       []store.Total
	ofHub        bool
	counted      time.Time // when the subscribers' totals were last read, which takes long
}

// renewed returns the figures with a reading added.
func (f figures) renewed(ctx context.Context, s *site.Site, r *reading, scope wire.Scope) (_ figures, err error) {
	lag := summarize(r.within(scope)).LagSeconds
	if hub := r.Status.Hub; hub != nil {
		f.backlog, lag = extended(f.backlog, point{r.At, float64(hub.Backlog)}), max(lag, hub.LagSeconds)
	}
	f.lag = extended(f.lag, point{r.At, lag})

	lately, firstDay := r.At.Add(-chartWindow).Truncate(rateSpan), midnight(r.At.In(zoneOf(s)), 1-totalDays)
	if f.ofHub = s.Hub != nil && scope == ""; f.ofHub {
		if f.rate, err = s.Store.Log().RecentTotals(ctx, lately, rateSpan); err == nil {
			f.totals, err = s.Store.Log().Totals(ctx, firstDay)
		}
		return f, err
	}
	names := subscribersIn(s, scope)
	if f.rate, err = s.Store.Applies().Totals(ctx, names, lately, rateSpan); err == nil && time.Since(f.counted) > time.Minute {
		f.totals, err = s.Store.Applies().Totals(ctx, names, firstDay, time.Hour)
		f.counted = r.At
	}
	return f, err
}

// extended returns a copy of a series with one more point, and without those that have left the chart.
func extended(series []point, p point) []point {
	return append(slices.DeleteFunc(slices.Clone(series), func(old point) bool { return p.at.Sub(old.at) > chartWindow }), p)
}

// rates returns the count per second in each span that had ended by a time.
func (f figures) rates(now time.Time) []point {
	counts := map[int64]int64{}
	for _, t := range f.rate {
		counts[t.At.Unix()] += t.Count
	}
	var series []point
	for at := now.Add(-chartWindow).Truncate(rateSpan); !at.Add(rateSpan).After(now); at = at.Add(rateSpan) {
		series = append(series, point{at.Add(rateSpan), float64(counts[at.Unix()]) / rateSpan.Seconds()})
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
