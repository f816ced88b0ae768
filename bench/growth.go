package main

import "fmt"

// growth takes one pair through its measurements, since loading it takes longest.
func growth(l *lab) {
	plain := l.plain()
	s := l.site()
	usual := l.size(usualBacklog)
	p := s.loaded(newWork(10 * usual))
	s.reportDrain(grouped(usual)+" changes to "+grouped(p.rows)+" rows", p, usual, plain)
	s.reportDrain(grouped(p.rows)+" changes", p, p.rows, plain)

	p.pause()
	rows := l.size(1_000_000)
	last := p.source.number(fmt.Sprintf(`WITH changed AS (
		UPDATE student SET name = name || '*' WHERE id IN (SELECT id FROM student ORDER BY id LIMIT %d) RETURNING id)
		SELECT max(id) FROM changed`, rows))
	rate := float64(rows) / p.catchUp(func() bool {
		return p.target.number(fmt.Sprint("SELECT count(*) FROM student WHERE name LIKE '%*' AND id = ", last)) == 1
	}, func() {}).Seconds()
	l.report("one transaction of "+grouped(rows)+" rows",
		"%s changes/s%s, %d MB", grouped(rate), versus(rate, plain, "the plain rate"), s.peakMB())

	s.wait()
	took := timed(func() { s.tidings.Must("archive") })
	archived := p.source.number("SELECT count(*) FROM tidings.change_archive")
	l.require(archived >= p.rows, "only %d changes were archived", archived)
	l.report("archiving "+grouped(archived)+" changes", "%s changes/s", grouped(float64(archived)/took.Seconds()))
	s.reportDrain(grouped(usual)+" changes beside that archive", p, usual, plain)
}
