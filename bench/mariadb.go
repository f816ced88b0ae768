package main

import "github.com/tidings/tidings/internal/localserver"

var mariaDBWork = dialect{
	insert: `INSERT INTO student SELECT seq, 5101 + seq %% 5, LPAD(1 + seq DIV 5 %% 10, 2, '0'), 101 + seq DIV 50 %% %[3]d,
		CONCAT('学生', seq), DATE '2010-01-01' + INTERVAL seq %% 3000 DAY, 1 + seq %% 12, seq %% 10000 / 100,
		CONCAT(MD5(seq), MD5(CONCAT('-', seq)), MD5(7 * seq)),
		TIMESTAMP '2026-01-01 00:00:00' + INTERVAL seq * 1000001 MICROSECOND FROM seq_%[1]d_to_%[2]d`,
	beginAsync: "BEGIN",
}

func mariaDB(l *lab) {
	plain := l.plain()
	s := l.site()
	w := newWork(l.size(usualBacklog))
	w.dialect = mariaDBWork
	p := newPair(w, l.mySQL(localserver.StartMariaDB), l.database(s.pg))
	p.pause, p.resume = s.stop, s.start
	p.equal = func() bool {
		const line = "SELECT concat_ws('|', id, city, district, school, name, born, grade, score, address, "
		return p.target.tally(line+"extract(epoch FROM updated_at)) FROM student") ==
			p.source.tally(line+"unix_timestamp(updated_at)) FROM student")
	}
	p.source.exec(`CREATE TABLE student (id bigint PRIMARY KEY, city varchar(9) NOT NULL, district varchar(9) NOT NULL,
		school varchar(9) NOT NULL, name varchar(40) NOT NULL, born date, grade int, score decimal(5,2),
		address varchar(200), updated_at timestamp(6) NULL)`, w.insert(1, w.rows))
	p.target.exec(createStudent)
	s.up("store: " + string(l.database(s.pg).url) + hub(p.source) + copyTo(p.target))
	p.target.exec("VACUUM ANALYZE student")
	s.reportDrain(grouped(w.rows)+" changes, MariaDB to PostgreSQL", p, w.rows, plain)
}
