package demo

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/tidings/tidings/deploy/examples/education"
	"github.com/tidings/tidings/internal/sleep"
)

const (
	changeInterval = 2 * time.Second
	pollInterval   = 250 * time.Millisecond
	eventPatience  = 10 * time.Second // the example's events are scheduled or merged, so they take longer than a change
)

// change is one paragraph of the example's changes.sql: a comment, and statements that commit together.
type change struct{ title, sql string }

func parseChange(paragraph string) change {
	title, sql, _ := strings.Cut(paragraph, "\n")
	return change{title: strings.TrimSpace(strings.TrimPrefix(title, "-- ")), sql: sql}
}

func changes() (all []change) {
	for paragraph := range strings.SplitSeq(strings.ReplaceAll(education.Changes, "\r", ""), "\n\n") {
		all = append(all, parseChange(paragraph))
	}
	return all
}

// play makes the changes in order, over and over. With a duration it makes each at least once, however
// short the duration is, so that the comparison after it covers them all.
func (d *demo) play(ctx context.Context, seen *snapshot, duration time.Duration) error {
	script := changes()
	interval := changeInterval
	if duration > 0 {
		interval = min(interval, duration/time.Duration(len(script)))
	}
	start := time.Now()
	for i := 0; duration == 0 || i < len(script) || time.Since(start) < duration; i++ {
		c := script[i%len(script)]
		d.say("\n%s  %s", time.Now().Format(time.TimeOnly), c.title)
		if _, err := d.databases[sourceName].ExecContext(ctx, c.sql); err != nil {
			if duration > 0 || ctx.Err() != nil {
				return err
			}
			d.say("  the source refused it: %v", err) // the user may have changed what it relies on
		}
		if err := d.follow(ctx, seen, c, interval); err != nil {
			return err
		}
	}
	return nil
}

// follow shows what arrives for an interval. It waits on for an event, which would otherwise appear under the next title.
func (d *demo) follow(ctx context.Context, seen *snapshot, c change, interval time.Duration) error {
	start := time.Now()
	awaited := strings.Contains(c.sql, "tidings.emit(")
	for {
		sleep.For(ctx, min(pollInterval, interval))
		arrived, err := d.showArrivals(ctx, seen)
		awaited = awaited && !arrived && time.Since(start) < eventPatience
		if err != nil || !awaited && time.Since(start) >= interval {
			return err
		}
	}
}

// snapshot is what each of the tables contained when it was last read.
type snapshot struct{ rows []rows }

// showArrivals prints how the targets have changed. It reads their tables, so it shows what has
// really arrived, whoever changed the source.
func (d *demo) showArrivals(ctx context.Context, seen *snapshot) (arrived bool, err error) {
	if seen.rows == nil {
		seen.rows = make([]rows, len(tables))
	}
	for i, t := range tables {
		now, err := read(ctx, d.databases[t.subscriber], t.selectAll())
		if err != nil {
			return false, fmt.Errorf("reading %s of the %s: %w", t.name, t.subscriber, err)
		}
		if news := summary(seen.rows[i], now); news != "" {
			d.say("  %-9s %-15s %s", t.subscriber, t.name, news)
			arrived = true
		}
		seen.rows[i] = now
	}
	return arrived, nil
}

// summary shows a lone row that differs, and counts several.
func summary(before, after rows) string {
	added, changed, removed := differences(before, after)
	var parts []string
	for _, kind := range []struct {
		verb string
		keys []string
		in   rows
	}{
		{verb: "added", keys: added, in: after},
		{verb: "changed", keys: changed, in: after},
		{verb: "removed", keys: removed, in: before},
	} {
		if len(kind.keys) == 1 {
			parts = append(parts, kind.verb+": "+strings.Map(blankControl, kind.in[kind.keys[0]]))
		} else if len(kind.keys) > 1 {
			parts = append(parts, fmt.Sprintf("%d rows %s", len(kind.keys), kind.verb))
		}
	}
	return strings.Join(parts, "; ")
}

// blankControl keeps a row's text from acting on the terminal.
func blankControl(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}
