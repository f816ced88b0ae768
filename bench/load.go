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
