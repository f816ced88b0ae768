package main

import "time"

const steadyRate = 2000

func steady(l *lab) {
	s := l.site()
	p := s.loaded(newWork(l.size(usualBacklog)))
	samples, rate := p.stream(l.span(20 * time.Second))
	l.report("commit to target at "+grouped(rate)+" changes/s", "%s", spread(samples))
}

// stream commits durable transactions of 25 changes on a fixed schedule, whatever the target does.
// It returns each one's time from commit to target, and the rate that the source took.
func (p *pair) stream(span time.Duration) (samples []time.Duration, rate float64) {
	type commit struct {
		id int
		at time.Time
	}
	const interval = 25 * time.Second / steadyRate
	l := p.source.lab
	commits := make(chan commit, max(span/interval/4*4, 4))
	l.beside.Go(func() {
		defer close(commits)
		start := time.Now()
		for i := range cap(commits) {
			p.source.exec(p.next(l, 1))
			commits <- commit{id: p.last(), at: time.Now()}
			l.sleep(time.Until(start.Add(time.Duration(i+1) * interval)))
		}
		rate = float64(25*cap(commits)) / time.Since(start).Seconds()
	})
	var newest commit
	for c := range commits {
		l.until("a transaction arrives", 5*time.Millisecond, func() bool {
			if newest.id < c.id {
				newest = commit{id: p.target.number("SELECT max(id) FROM student"), at: time.Now()}
			}
			return newest.id >= c.id
		})
		samples = append(samples, max(newest.at.Sub(c.at), 0))
	}
	p.requireEqual()
	return samples, rate
}
