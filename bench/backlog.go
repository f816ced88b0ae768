package main

const usualBacklog = 200_000

func backlog(l *lab) {
	s := l.site()
	changes := l.size(usualBacklog)
	p := s.loaded(newWork(changes))
	p.pause()
	p.buildBacklog(p.source, changes)
	before := s.usageSince(usage{}) // tidings has ended, and starts again from nothing
	var used usage
	took := p.catchUp(p.hasLast, func() { used = s.usageSince(before) })
	l.plainRate = float64(changes) / took.Seconds()
	l.report(grouped(changes)+" changes, source to target", "%s changes/s", grouped(l.plainRate))
	l.report("peak memory", "%d MB", s.peakMB())
	l.report("CPU", "%s, in %.1f s", used.times(1, " s"), took.Seconds())
}

// plain returns the rate of the scenario backlog, which it runs if need be.
func (l *lab) plain() float64 {
	l.once(l.ctx, "backlog", backlog)
	return l.plainRate
}

// reportDrain measures a backlog of tidings', and compares it with another rate.
func (s *site) reportDrain(figure string, p *pair, changes int, plain float64) float64 {
	rate := p.drain(changes)
	s.report(figure, "%s changes/s%s, %d MB", grouped(rate), versus(rate, plain, "the plain rate"), s.peakMB())
	return rate
}
