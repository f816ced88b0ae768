package formula

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // zones must not depend on the machine

	"github.com/shopspring/decimal"

	"github.com/tidings/tidings/client/wire"
)

// layouts has the text format of each kind of time. Kinds without a zone are parsed as UTC.
var layouts = map[wire.Kind]string{
	wire.Date:      time.DateOnly,
	wire.Time:      "15:04:05.999999999",
	wire.Timestamp: "2006-01-02T15:04:05.999999999",
	wire.Instant:   time.RFC3339Nano,
}

var errYear = errors.New("the date falls outside the years 1 to 9999" + orNull)

func parseTime(kind wire.Kind, text string) (time.Time, error) {
	t, err := time.Parse(layouts[kind], text)
	if err != nil {
		return t, fmt.Errorf("the value is not a valid %s%s", kind, orNull)
	}
	return t, nil
}

func formatTime(kind wire.Kind, t time.Time) (string, error) {
	if kind == wire.Instant {
		t = t.UTC()
	}
	if kind != wire.Time && (t.Year() < 1 || t.Year() > 9999) {
		return "", errYear
	}
	return t.Format(layouts[kind]), nil
}

var infiniteRank = map[string]int{"-infinity": -1, "infinity": 1}

func compareTimes(kind wire.Kind, a, b string) (int, error) {
	if infiniteRank[a] != 0 || infiniteRank[b] != 0 {
		return cmp.Compare(infiniteRank[a], infiniteRank[b]), nil
	}
	x, errX := parseTime(kind, a)
	y, errY := parseTime(kind, b)
	return x.Compare(y), cmp.Or(errX, errY)
}

func timeConverter(from, to wire.Kind) func(string) (string, error) {
	var read func(string) (time.Time, error)
	switch {
	case from == wire.Text || from == wire.Other:
		read = func(s string) (time.Time, error) { return readTime(to, s) }
	case from == to, from == wire.Timestamp && to != wire.Instant, from == wire.Date && to == wire.Timestamp:
		read = func(s string) (time.Time, error) { return parseTime(from, s) }
	default:
		return nil
	}
	return func(s string) (string, error) {
		t, err := read(s)
		if err != nil {
			return "", err
		}
		return formatTime(to, t)
	}
}

// readTime takes the forms of ISO 8601 that people and databases write.
func readTime(kind wire.Kind, text string) (time.Time, error) {
	text = strings.Replace(strings.TrimSpace(text), " ", "T", 1)
	for _, layout := range map[wire.Kind][]string{
		wire.Date:      {time.DateOnly},
		wire.Time:      {time.TimeOnly, "15:04"},
		wire.Timestamp: {"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly},
		wire.Instant:   {time.RFC3339, "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05Z0700"},
	}[kind] {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	example, _ := formatTime(kind, time.Date(2024, 3, 5, 8, 30, 0, 0, time.UTC))
	return time.Time{}, fmt.Errorf("the text is not a valid %s such as %s; give %[1]s() a pattern, or use try() to get NULL", kind, example)
}

var timeFunctions = map[string]function{
	"inZone":   {params: kinds{wire.Instant, literal}, returns: wire.Timestamp, prepare: withZone(wire.Instant, wire.Timestamp, inZone)},
	"fromZone": {params: kinds{wire.Timestamp, literal}, returns: wire.Instant, prepare: withZone(wire.Timestamp, wire.Instant, fromZone)},
	"unix": {params: kinds{wire.Instant}, returns: wire.Decimal, run: func(a []string) (string, error) {
		t, err := parseTime(wire.Instant, a[0])
		return decimal.NewFromInt(t.Unix()).Add(decimal.New(int64(t.Nanosecond()), -9)).String(), err
	}},
	"fromUnix": {params: kinds{wire.Decimal}, returns: wire.Instant, run: func(a []string) (string, error) {
		t, err := addSeconds(time.Unix(0, 0), a[0])
		if err != nil {
			return "", err
		}
		return formatTime(wire.Instant, t)
	}},
	"daysBetween": {params: kinds{wire.Date, wire.Date}, returns: wire.Int, run: func(a []string) (string, error) {
		from, errF := parseTime(wire.Date, a[0])
		to, errT := parseTime(wire.Date, a[1])
		return strconv.FormatInt((to.Unix()-from.Unix())/86400, 10), cmp.Or(errF, errT)
	}},
	"year":  datePart(time.Time.Year),
	"month": datePart(func(t time.Time) int { return int(t.Month()) }),
	"day":   datePart(time.Time.Day),
}

var timeForms = map[string]form{
	"date": timeCast(wire.Date), "time": timeCast(wire.Time), "timestamp": timeCast(wire.Timestamp), "instant": timeCast(wire.Instant),
	"format":     {2, 2, format},
	"addDays":    shifting(wire.Date, byCount(func(t time.Time, n int) time.Time { return t.AddDate(0, 0, n) })),
	"addMonths":  shifting(wire.Date, byCount(addMonths)),
	"addSeconds": shifting(wire.Timestamp, addSeconds),
}

// timeCast also checks a value that has the kind already, so that try(date(x)) catches 0000-00-00.
func timeCast(kind wire.Kind) form {
	return form{minArgs: 1, maxArgs: 2, compile: func(a []term) (term, error) {
		switch {
		case len(a) == 2:
			return function{params: kinds{wire.Text, literal}, returns: kind, prepare: patternReader(kind)}.apply(a)
		case a[0].kind == kind:
			check := timeConverter(kind, kind)
			return strict(a[0].valueType, func(a []string) (string, error) { return check(a[0]) }, a[0])
		}
		return cast(a[0], kind)
	}}
}

func withZone(from, to wire.Kind, move func(time.Time, *time.Location) (time.Time, error)) func([]string) (body, error) {
	return func(literals []string) (body, error) {
		zone, err := loadZone(literals[0])
		return func(a []string) (string, error) {
			t, err := parseTime(from, a[0])
			if err != nil {
				return "", err
			}
			t, err = move(t, zone)
			if err != nil {
				return "", err
			}
			return formatTime(to, t)
		}, err
	}
}

func loadZone(name string) (*time.Location, error) {
	if t, err := time.Parse("-07:00", name); err == nil {
		_, east := t.Zone()
		return time.FixedZone(name, east), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil, fmt.Errorf(`does not know the zone %q; use an IANA name such as "Asia/Shanghai", or "+08:00"`, name)
	}
	return zone, nil
}

func inZone(t time.Time, zone *time.Location) (time.Time, error) { return t.In(zone), nil }

// fromZone converts a wall-clock time to an instant. A time that occurs twice, when clocks go back, means the later, as in PostgreSQL.
func fromZone(wall time.Time, zone *time.Location) (time.Time, error) {
	for _, near := range []time.Duration{24 * time.Hour, -24 * time.Hour} {
		_, east := wall.Add(near).In(zone).Zone()
		t := wall.Add(-time.Duration(east) * time.Second)
		if _, actual := t.In(zone).Zone(); actual == east {
			return t, nil
		}
	}
	return wall, errors.New("the zone's clocks skipped that time" + orNull)
}

func datePart(part func(time.Time) int) function {
	return function{params: kinds{wire.Timestamp}, returns: wire.Int, run: func(a []string) (string, error) {
		t, err := parseTime(wire.Timestamp, a[0])
		return strconv.Itoa(part(t)), err
	}}
}

// shifting makes a function that adds to a time. A timestamp or an instant keeps its kind; anything else is converted to fallback.
func shifting(fallback wire.Kind, shift func(time.Time, string) (time.Time, error)) form {
	return form{minArgs: 2, maxArgs: 2, compile: func(arguments []term) (term, error) {
		kind := arguments[0].kind
		if kind != wire.Timestamp && kind != wire.Instant {
			kind = fallback
		}
		return function{params: kinds{kind, wire.Decimal}, returns: kind, run: func(a []string) (string, error) {
			t, err := parseTime(kind, a[0])
			if err != nil {
				return "", err
			}
			t, err = shift(t, a[1])
			if err != nil {
				return "", err
			}
			return formatTime(kind, t)
		}}.apply(arguments)
	}}
}

func byCount(shift func(time.Time, int) time.Time) func(time.Time, string) (time.Time, error) {
	return func(t time.Time, count string) (time.Time, error) {
		n, err := parseCount(count)
		return shift(t, n), err
	}
}

// addMonths stops at the end of a shorter month, as SQL does.
func addMonths(t time.Time, n int) time.Time {
	moved := t.AddDate(0, n, 0)
	if moved.Day() != t.Day() {
		return moved.AddDate(0, 0, -moved.Day())
	}
	return moved
}

func addSeconds(t time.Time, text string) (time.Time, error) {
	seconds, err := parseNumber(text)
	if err != nil || seconds.Abs().GreaterThan(decimal.New(1, 12)) {
		return t, cmp.Or(err, errYear)
	}
	nanos := seconds.Sub(seconds.Truncate(0)).Shift(9)
	if !nanos.IsInteger() {
		return t, errors.New("the seconds have more than nine places; round them")
	}
	return time.Unix(t.Unix()+seconds.IntPart(), int64(t.Nanosecond())+nanos.IntPart()).UTC(), nil
}
