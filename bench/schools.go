package main

func schools(l *lab) {
	plain := l.plain()
	s := l.site()
	w := newWork(l.size(usualBacklog))
	w.schools = 5000
	p := s.loaded(w)
	found := p.source.number("SELECT count(DISTINCT (city, district, school)) FROM student")
	s.reportDrain(grouped(w.rows)+" changes in "+grouped(found)+" schools", p, w.rows, plain)
}
