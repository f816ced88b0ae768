package main

import (
	"fmt"
	"slices"
	"time"
)

// migration adds a column with a default to a large table that evolves, so that every record is rewritten.
// Until the target has the column in every row, it times changes to another table of the same subscriber.
func migration(l *lab) {
	s := l.site()
	w := newWork(l.size(usualBacklog))
	source, target := s.database(s.pg), s.database(s.pg)
	w.fill(source)
	source.exec("CREATE TABLE bell (id int PRIMARY KEY, rung int NOT NULL); INSERT INTO bell VALUES (1, 0)")
	s.up(fmt.Sprintf(migrationConfig, string(source.url), string(target.url)))
	target.exec("VACUUM ANALYZE student")

	ring := func() time.Duration {
		rung := source.number("UPDATE bell SET rung = rung + 1 RETURNING rung")
		return timed(func() {
			l.until("a live change arrives", 5*time.Millisecond, func() bool { return target.number("SELECT rung FROM bell") == rung })
		})
	}
	ring()

	start := time.Now()
	source.exec("ALTER TABLE student ADD house int NOT NULL DEFAULT 7")
	migrated := make(chan time.Duration, 1)
	l.beside.Go(func() {
		const columns = "SELECT count(*) FROM information_schema.columns WHERE table_name = 'student' AND column_name = 'house'"
		l.until("the target has the column", 100*time.Millisecond, func() bool { return target.number(columns) == 1 })
		s.wait()
		migrated <- time.Since(start)
	})
	var samples []time.Duration
	for len(samples) == 0 || len(migrated) == 0 {
		samples = append(samples, ring())
		l.sleep(50 * time.Millisecond)
	}
	l.require(target.number("SELECT count(*) FROM student WHERE house = 7") == w.rows, "the target lacks values of the new column")
	l.require(target.text(digestStudent) == source.text(digestStudent), "the target differs from the source")

	l.report("a column added to "+grouped(w.rows)+" rows, from ALTER to the last row in the target", "%.1f s", (<-migrated).Seconds())
	l.report("changes to another table meanwhile, commit to target", "%s%s",
		spread(samples), versus(slices.Max(samples), migrationDelayAim, "the aim"))
}

// migrationDelayAim is the longest that a migration may delay a change to another table.
const migrationDelayAim = 2 * time.Second

const migrationConfig = `
hub:
  name: edu
  topic_prefix: ""
  source: %s
  entities:
    student: {table: student, scope: [city, district, school], evolve: true}
    bell: {table: bell}
subscribers:
  copy:
    target: %s
    rules:
      - {entity: student, create: true}
      - {entity: bell, create: true}
`
