package main

import (
	"math/rand/v2"
	"time"
)

// capture measures the application alone, with tidings stopped. Commits do not wait for the disk,
// which would hide the triggers' cost, and the three databases alternate, so that noise is shared.
func capture(l *lab) {
	s := l.site()
	rows, updates := l.size(200_000), l.size(500)
	p := s.loaded(newWork(rows))
	p.pause()
	type subject struct {
		name, log    string
		db           *database
		single, bulk []time.Duration
	}
	bare := &subject{db: l.database(s.pg)}
	p.fill(bare.db)
	subjects := []*subject{bare, {name: "tidings", log: "tidings.change", db: p.source}}
	if hasExtension(bare.db, "pgq") {
		db := l.database(s.pg)
		p.fill(db)
		db.exec(`CREATE EXTENSION pgq; SELECT pgq.create_queue('q');
			CREATE TRIGGER q AFTER INSERT OR UPDATE OR DELETE ON student FOR EACH ROW EXECUTE FUNCTION pgq.logutriga('q')`)
		subjects = append(subjects, &subject{name: "PgQ", log: "pgq.event_template", db: db})
	} else {
		l.report("not measured", "PgQ is not installed")
	}
	const singleRounds, bulkRounds = 100, 3
	for round := range singleRounds {
		for _, sub := range subjects {
			sub.single = append(sub.single, updateSingly(sub.db, round, rows, updates))
		}
	}
	for range bulkRounds {
		for _, sub := range subjects {
			sub.db.exec("VACUUM student")
			took := timed(func() { sub.db.exec(postgresWork.beginAsync + "; UPDATE student SET grade = grade + 1; COMMIT") })
			sub.bulk = append(sub.bulk, took)
		}
	}
	rate := func(sub *subject) float64 { return float64(updates) / percentile(sub.single, 50).Seconds() }
	for _, sub := range subjects[1:] {
		logged := sub.db.number("SELECT count(*) FROM " + sub.log)
		made := singleRounds*updates + bulkRounds*rows
		l.require(logged == made, "%s logged %d of %d changes", sub.name, logged, made)
	}
	p.resume()
	s.wait()
	p.requireEqual()
	for _, sub := range subjects[1:] {
		took := percentile(sub.bulk, 50)
		l.report("one-row updates with the trigger of "+sub.name,
			"%s/s%s", grouped(rate(sub)), versus(rate(sub), rate(bare), "the rate without"))
		l.report("a "+grouped(rows)+"-row update with the trigger of "+sub.name,
			"%s%s", millis(took), versus(took, percentile(bare.bulk, 50), "the time without"))
	}
}

func hasExtension(db *database, name string) bool {
	return db.number("SELECT count(*) FROM pg_available_extensions WHERE name = '"+name+"'") == 1
}

// updateSingly runs one prepared statement again and again on one connection.
func updateSingly(db *database, seed, rows, updates int) time.Duration {
	l := db.lab
	random := rand.New(rand.NewPCG(1, uint64(seed)))
	conn, err := db.Conn(l.ctx)
	l.check(err)
	defer func() { _ = conn.Close() }()
	_, err = conn.ExecContext(l.ctx, "SET synchronous_commit = off")
	l.check(err)
	return timed(func() {
		for range updates {
			_, err := conn.ExecContext(l.ctx, "UPDATE student SET grade = grade + 1 WHERE id = $1", 1+random.IntN(rows))
			l.check(err)
		}
	})
}
