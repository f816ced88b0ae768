package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client"
)

// consumers does the same work with a hundredth of them, then with all. The store has a database of
// its own, so that pg_stat_statements tells its load from the source's.
func consumers(l *lab) {
	s := l.site("shared_preload_libraries=pg_stat_statements")
	w := newWork(l.size(100_000))
	w.schools = max(l.count(2000)/50*50, 50)
	source, store := l.database(s.pg), l.database(s.pg)
	w.fill(source)
	stats := l.database(s.pg)
	stats.exec("CREATE EXTENSION pg_stat_statements")
	statements := func(database, measure string) int {
		return stats.number("SELECT coalesce(sum(" + measure + "), 0)::bigint FROM pg_stat_statements " +
			"JOIN pg_database d ON d.oid = dbid WHERE datname = '" + database + "'")
	}

	var all []*consumer
	grants := "  grants:\n"
	source.each("SELECT DISTINCT concat_ws('/', city, district, school) FROM student", func(scope string) {
		c := &consumer{scope: scope, token: fmt.Sprintf("the-token-of-school-%d", len(all)), records: map[string]string{}}
		grants += fmt.Sprintf("    school-%d: {token: %s, scope: %s}\n", len(all), c.token, scope)
		all = append(all, c)
	})
	s.up("store: " + string(store.url) + hub(source) + grants)

	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: len(all)}}
	l.Cleanup(web.CloseIdleConnections)
	started := 0
	for _, count := range []int{max(len(all)/100, 2), len(all)} {
		name := grouped(count) + " consumers: "
		loaded := converge(source, all[:count], func() {
			for ; started < count; started++ {
				c := all[started]
				options := client.Options{Feed: client.HTTPFeed{URL: s.tidings.URL, Token: c.token, Client: web}}
				if started%2 == 0 {
					options.Broker = &client.Broker{URL: string(s.broker.URL())}
				}
				l.beside.Go(func() { c.follow(l, options) })
			}
		})
		l.report(name+"first load", "%.1f s", loaded.Seconds())

		// The consumers stay connected while the entity is paused.
		s.tidings.Must("pause", "entity", "student")
		w.buildBacklog(source, w.rows/2)
		drained := converge(source, all[:count], func() {
			stats.exec("SELECT pg_stat_statements_reset()")
			s.tidings.Must("resume", "entity", "student")
		})
		l.report(name+grouped(w.rows/2)+" changes", "%s changes/s; the source ran %s statements over %s blocks",
			grouped(float64(w.rows/2)/drained.Seconds()), grouped(statements(source.name, "calls")),
			grouped(statements(source.name, "shared_blks_hit + shared_blks_read")))

		s.wait()
		stats.exec("SELECT pg_stat_statements_reset()")
		before := s.usageSince(usage{})
		span := timed(func() { l.sleep(max(l.span(10*time.Second), time.Second)) }).Seconds()
		l.report(name+"idle", "%.0f statements/s in the store, %.0f in the source; %s of a core; peak %d MB",
			float64(statements(store.name, "calls"))/span,
			float64(statements(source.name, "calls"))/span,
			s.usageSince(before).times(100/span, "%"), s.peakMB())
	}
}

// consumer keeps one school's students.
type consumer struct {
	scope, token string

	mu      sync.Mutex
	records map[string]string
}

func (c *consumer) follow(l *lab, options client.Options) {
	library := &client.Consumer{Options: options}
	library.Handle("student", c.keep)
	l.check(library.Run(l.ctx))
}

func (c *consumer) keep(_ context.Context, change client.Change) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if change.Removed() {
		delete(c.records, change.Key[0])
		return nil
	}
	var row map[string]scalar
	err := json.Unmarshal(change.Data, &row)
	c.records[change.Key[0]] = fmt.Sprintf("%s|%s|%s|%s|%s", row["id"], row["name"], row["grade"], row["score"], row["address"])
	return err
}

func (c *consumer) tally() (t tally) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, line := range c.records {
		t.add(line)
	}
	return t
}

// converge returns the time from the call of begin until each consumer holds exactly its school.
func converge(source *database, list []*consumer, begin func()) time.Duration {
	want := map[string]tally{}
	const query = "SELECT concat_ws('|', concat_ws('/', city, district, school), id, name, grade, score, address) FROM student"
	source.each(query, func(row string) {
		scope, line, _ := strings.Cut(row, "|")
		t := want[scope]
		t.add(line)
		want[scope] = t
	})
	return timed(func() {
		begin()
		for _, c := range list {
			source.lab.until("the consumer of "+c.scope+" converges", 20*time.Millisecond,
				func() bool { return c.tally() == want[c.scope] })
		}
	})
}
