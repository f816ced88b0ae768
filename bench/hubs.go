package main

import (
	"fmt"
	"strings"
	"time"
)

// hubs keeps the store, every source and every target in one server with 100 connections.
func hubs(l *lab) {
	const count = 20
	s := l.site()
	var hubLines, subscriberLines strings.Builder
	pairs := make([]*pair, count)
	for i := range pairs {
		p := s.pair(newWork(100))
		p.source.SetMaxIdleConns(0) // the connections are for tidings
		p.target.SetMaxIdleConns(0)
		pairs[i] = p
		fmt.Fprintf(&hubLines, "  h%d: {source: %q, entities: {student: {table: student}}}\n", i, string(p.source.url))
		fmt.Fprintf(&subscriberLines, "  copy%d: {hub: h%[1]d, target: %q, rules: [{entity: student}]}\n", i, string(p.target.url))
	}
	store := s.database(s.pg)
	s.apply(fmt.Sprintf("store: %q\nhubs:\n%ssubscribers:\n%s", string(store.url), &hubLines, &subscriberLines))
	s.start()
	connections := func() int {
		return store.number("SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'tidings %'")
	}
	most := 0
	for _, p := range pairs {
		l.until("a first load ends", 100*time.Millisecond, func() bool {
			most = max(most, connections())
			return p.hasLast()
		})
	}
	l.sleep(l.span(30 * time.Second)) // the Schedules are made
	before := s.usageSince(usage{})
	took := timed(func() { l.sleep(max(l.span(30*time.Second), time.Second)) })
	l.report("share of a core", "%s", s.usageSince(before).times(100/took.Seconds(), "%"))
	l.report("peak memory", "%d MB", s.peakMB())
	l.report("connections", "%d idle, %d during the first loads", connections(), most)
	pairs[0].target.SetMaxIdleConns(1)
	l.report("a lone change", "%s", spread(pairs[0].probes()))
	for _, p := range pairs {
		p.requireEqual()
	}
}
