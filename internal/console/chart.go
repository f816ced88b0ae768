package console

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidings/tidings/internal/store"
)

// The size of a chart's viewBox.
const chartWidth, chartHeight = 300, 80

type point struct {
	at    time.Time
	value float64
}

// chart is a series over the last chartWindow, as SVG paths.
type chart struct {
	Title      phrase
	Now, Peak  string
	Line, Area string
}

// newChart scales a series to its peak, or to minScale if that is more, so that noise does not fill the chart.
func newChart(title phrase, series []point, end time.Time, minScale float64, format func(float64) string) chart {
	c := chart{Title: title, Now: "–", Peak: "–"}
	if len(series) == 0 {
		return c
	}
	peak := 0.0
	for _, p := range series {
		peak = max(peak, p.value)
	}
	x := func(p point) float64 { return chartWidth * max(0, 1-float64(end.Sub(p.at))/float64(chartWindow)) }
	last := series[len(series)-1]
	var line strings.Builder
	for _, p := range append(slices.Clip(series), point{at: end, value: last.value}) {
		_, _ = fmt.Fprintf(&line, "L%.1f %.1f", x(p), chartHeight-1-(chartHeight-4)*p.value/max(peak, minScale))
	}
	c.Now = format(last.value)
	c.Peak = format(peak)
	c.Line = "M" + line.String()[1:] // the path starts with a move instead of a line
	c.Area = fmt.Sprintf("%sV%dH%.1fZ", c.Line, chartHeight, x(series[0]))
	return c
}

// dayTable is totals by day and kind, newest day first.
type dayTable struct {
	Kinds []phrase
	Days  []dayRow
}

type dayRow struct {
	Day   string
	Parts []dayPart // one for each kind
	Sum   int64
}

// dayPart is a count, and its piece of the day's bar in hundredths of the longest bar.
type dayPart struct {
	Count    int64
	X, Width float64
}

// newDayTable leaves out the days before the first with anything to count.
func newDayTable(totals []store.Total, kinds []phrase, now time.Time) dayTable {
	table := dayTable{Kinds: kinds}
	longest := int64(1)
	for back := range totalDays {
		from, to := midnight(now, -back), midnight(now, 1-back)
		row := dayRow{Day: from.Format(time.DateOnly), Parts: make([]dayPart, len(kinds))}
		for _, t := range totals {
			if i := slices.Index(kinds, phrase(t.Kind)); i >= 0 && !t.At.Before(from) && t.At.Before(to) {
				row.Parts[i].Count += t.Count
				row.Sum += t.Count
			}
		}
		table.Days = append(table.Days, row)
		longest = max(longest, row.Sum)
	}
	for len(table.Days) > 0 && table.Days[len(table.Days)-1].Sum == 0 {
		table.Days = table.Days[:len(table.Days)-1]
	}
	for _, row := range table.Days {
		x := 0.0
		for i := range row.Parts {
			p := &row.Parts[i]
			p.X = x
			p.Width = 100 * float64(p.Count) / float64(longest)
			x += p.Width
		}
	}
	return table
}
