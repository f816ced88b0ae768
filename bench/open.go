package main

import "time"

// openTransaction holds back vacuum, and one uncommitted change, while the work goes on.
func openTransaction(l *lab) {
	plain := l.plain()
	s := l.site()
	p := s.loaded(newWork(l.size(usualBacklog)))
	tx, err := p.source.BeginTx(l.ctx, nil)
	l.check(err)
	_, err = tx.ExecContext(l.ctx, p.insert(0, 0))
	l.check(err)
	span := l.span(2 * time.Minute)
	samples, rate := p.stream(span)
	quarter := len(samples) / 4
	l.report("first quarter of "+span.String()+" at "+grouped(rate)+" changes/s", "%s", spread(samples[:quarter]))
	l.report("last quarter", "%s", spread(samples[3*quarter:]))
	s.reportDrain("then "+grouped(p.rows)+" changes, with it still open", p, p.rows, plain)
	l.check(tx.Commit())
	s.wait()
	p.requireEqual()
}
