package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// pair is a source and a target that some system keeps equal.
type pair struct {
	*work
	source, target *database
	pause, resume  func()
	has            func(id int) bool // the target holds this student
	equal          func() bool       // reads the target first, or what arrives meanwhile would go untimed
}

// newPair compares two PostgreSQL tables. Others replace has and equal.
func newPair(w *work, source, target *database) *pair {
	return &pair{
		work: w, source: source, target: target,
		has: func(id int) bool {
			return target.number(fmt.Sprint("SELECT count(*) FROM student WHERE id = ", id)) == 1
		},
		equal: func() bool { return target.text(digestStudent) == source.text(digestStudent) },
	}
}

// pair makes a filled source and an empty target.
func (s *site) pair(w *work) *pair {
	p := newPair(w, s.database(s.pg), s.database(s.pg))
	p.pause, p.resume = s.stop, s.start
	w.fill(p.source)
	p.target.exec(createStudent)
	return p
}

// loaded returns a pair that tidings has made equal, with the store in the source.
func (s *site) loaded(w *work) *pair {
	p := s.pair(w)
	s.up(hub(p.source) + copyTo(p.target))
	p.target.exec("VACUUM ANALYZE student")
	p.requireEqual()
	return p
}

func (p *pair) requireEqual() { p.source.lab.require(p.equal(), "the target differs from the source") }

// catchUp resumes, and returns the time until the target equals the source. The comparison itself
// is not timed; atEnd runs just before it.
func (p *pair) catchUp(arrived func() bool, atEnd func()) (took time.Duration) {
	l := p.source.lab
	start := time.Now()
	p.resume()
	l.until("the last change arrives", 25*time.Millisecond, arrived)
	l.until("the target equals the source", 200*time.Millisecond, func() bool {
		took = time.Since(start)
		atEnd()
		return p.equal()
	})
	return took
}

func (p *pair) hasLast() bool { return p.has(p.last()) }

// drain piles up changes during a pause, and returns how many arrive in a second. For tidings that
// includes the start of its process.
func (p *pair) drain(changes int) float64 {
	p.pause()
	p.buildBacklog(p.source, changes)
	return float64(changes) / p.catchUp(p.hasLast, func() {}).Seconds()
}

// probe returns the time from the commit of a one-row update until the target shows it.
func (p *pair) probe() time.Duration {
	grade := p.source.number("UPDATE student SET grade = grade + 1 WHERE id = 1 RETURNING grade")
	return timed(func() {
		p.source.lab.until("a lone change arrives", 2*time.Millisecond, func() bool {
			return p.target.number("SELECT coalesce(max(grade), 0) FROM student WHERE id = 1") == grade
		})
	})
}

// probes pauses at random between its samples, so that they fall anywhere in a system's polling.
func (p *pair) probes() []time.Duration {
	l := p.source.lab
	random := rand.New(rand.NewPCG(1, 1))
	p.probe()
	l.sleep(l.span(3 * time.Second))
	samples := make([]time.Duration, l.count(40))
	for i := range samples {
		l.sleep(time.Duration(100+random.IntN(300)) * time.Millisecond)
		samples[i] = p.probe()
	}
	p.requireEqual()
	return samples
}
