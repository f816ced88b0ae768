package main

import (
	"strconv"
	"time"
)

func idle(l *lab) {
	s := l.site()
	p := s.loaded(newWork(l.size(10_000)))
	workflows := func() int {
		output, err := s.tidings.Temporal.CLI(l.ctx, "workflow", "count")
		l.check(err)
		n, err := strconv.Atoi(match([]byte(output), `Total: (\d+)`))
		l.check(err)
		return n
	}
	p.probe()
	l.sleep(3 * time.Second) // the last batch ends, and Temporal's index learns of it
	started := workflows()
	before := s.usageSince(usage{})
	took := timed(func() { l.sleep(max(l.span(15*time.Second), time.Second)) })
	used := s.usageSince(before)
	started = workflows() - started
	p.probe()
	p.requireEqual()
	l.report("workflows started in "+took.Round(time.Second).String(), "%d", started)
	l.report("share of a core", "%s", used.times(100/took.Seconds(), "%"))
}
