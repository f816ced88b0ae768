package main

import "time"

func load(l *lab) {
	plain := l.plain()
	s := l.site()
	p := s.pair(newWork(l.size(1_000_000)))
	s.apply(hub(p.source) + copyTo(p.target))
	start := time.Now()
	s.start()
	s.awaitListening()
	loaded := make(chan time.Duration, 1)
	l.beside.Go(func() {
		s.wait()
		loaded <- time.Since(start)
	})
	var samples []time.Duration
	for len(samples) == 0 || len(loaded) == 0 {
		// A new row at the far end, which the load would be the last to bring.
		id := p.rows + 1 + len(samples)
		p.source.exec(p.insert(id, id))
		took := timed(func() { l.until("a live change arrives", 10*time.Millisecond, func() bool { return p.has(id) }) })
		samples = append(samples, took)
		l.sleep(250 * time.Millisecond)
	}
	p.requireEqual()
	rate := float64(p.rows) / (<-loaded).Seconds()
	l.report("first load of "+grouped(p.rows)+" rows",
		"%s rows/s%s, %d MB", grouped(rate), versus(rate, plain, "the plain rate"), s.peakMB())
	l.report("live changes meanwhile, commit to target", "%s", spread(samples))
}

// peersLoad times a quiet first load, apply included, and then logical replication's copy of as many rows.
func peersLoad(l *lab) {
	rows := l.size(500_000)
	var rate float64
	l.part("tidings", func(l *lab) {
		s := l.site()
		p := s.pair(newWork(rows))
		before := usage{postgres: s.cpuSeconds(s.pg.PID()), temporal: s.cpuSeconds(s.tidings.Temporal.PID())}
		rate = float64(rows) / timed(func() { s.up(hub(p.source) + copyTo(p.target)) }).Seconds()
		spent := s.usageSince(before)
		p.requireEqual()
		l.report("first load of "+grouped(rows)+" rows", "%s rows/s, %d MB", grouped(rate), s.peakMB())
		l.report("CPU for a row", "%s", spent.times(1e6/float64(rows), " µs"))
		stored := p.source.number(`SELECT sum(pg_total_relation_size(oid))::bigint
			FROM pg_class WHERE relkind = 'r' AND relnamespace = 'tidings_store'::regnamespace`)
		l.report("the store, with its log and indexes", "%d bytes a record", stored/rows)
	})
	l.part("logical replication", func(l *lab) {
		pg := l.postgres(logicalSettings...)
		p := newPair(newWork(rows), l.database(pg), l.database(pg))
		p.fill(p.source)
		p.target.exec(createStudent)
		p.resume = func() { subscribe(p, true) }
		copyRate := float64(rows) / p.catchUp(func() bool { return p.has(rows) }, func() {}).Seconds()
		l.report("first load of "+grouped(rows)+" rows", "%s rows/s%s", grouped(copyRate), versus(copyRate, rate, "tidings' rate"))
	})
}
