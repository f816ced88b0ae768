package main

// verify runs at two sizes, each time in a fresh process, to show whether memory follows the rows.
func verify(l *lab) {
	for _, rows := range []int{l.size(100_000), l.size(500_000)} {
		l.part(grouped(rows)+" rows", func(l *lab) {
			s := l.site()
			p := s.loaded(newWork(rows))
			s.stop()
			s.start()
			s.wait()
			before := s.usageSince(usage{})
			took := timed(func() { s.tidings.Must("verify") })
			used := s.usageSince(before)
			peak := s.peakMB()
			p.target.exec("UPDATE student SET grade = 0 WHERE id = 1")
			l.require(s.tidings.Run("verify").Code == 1, "verify missed a damaged row")
			l.report("tidings verify", "%s rows/s, %d MB", grouped(float64(rows)/took.Seconds()), peak)
			l.report("CPU for a row", "%s", used.times(1e6/float64(rows), " µs"))
		})
	}
}
