package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// hosted gives each school a subscriber, with a table and connections of its own in one PostgreSQL database.
func hosted(l *lab) {
	schools := l.count(1000)
	s := l.site(fmt.Sprint("max_connections=", 2*schools+100))
	source, target := l.database(s.pg), l.database(s.pg)
	source.exec(createStudent, fmt.Sprintf("INSERT INTO student (id, city, district, school, name, grade) "+
		"SELECT n, '5101', '07', n, 'Ada', 1 FROM generate_series(1, %d) n", schools))
	// Every school's table writes to one list, so that watching them all costs little.
	target.exec("CREATE TABLE arrival (grade int)",
		"CREATE FUNCTION arrive() RETURNS trigger LANGUAGE plpgsql "+
			"AS 'BEGIN INSERT INTO public.arrival VALUES (NEW.grade); RETURN NEW; END'")
	var subscribers strings.Builder
	for i := 1; i <= schools; i++ {
		target.exec(fmt.Sprintf("SET LOCAL synchronous_commit = off; CREATE TABLE s%d (id bigint PRIMARY KEY, grade int); "+
			"CREATE TRIGGER arrive AFTER INSERT OR UPDATE ON s%[1]d FOR EACH ROW EXECUTE FUNCTION arrive()", i))
		fmt.Fprintf(&subscribers, "  s%d: {scope: 5101/07/%[1]d, target: %q, rules: [{entity: student, table: s%[1]d, columns: %[3]s}]}\n",
			i, string(target.url), "{id: id, grade: grade}")
	}
	awaitGrade := func(grade int) {
		l.until("every school has the change", 100*time.Millisecond, func() bool {
			return target.number(fmt.Sprint("SELECT count(*) FROM arrival WHERE grade = ", grade)) >= schools
		})
	}
	name := grouped(schools) + " subscribers: "
	applied := timed(func() { s.apply(hub(source) + "subscribers:\n" + subscribers.String()) })
	loaded := timed(func() {
		s.start()
		awaitGrade(1)
	})
	l.report(name+"start", "apply takes %.1f s, and the first load %.1f s", applied.Seconds(), loaded.Seconds())

	l.sleep(13 * time.Second) // unused connections are closed
	before := s.usageSince(usage{})
	span := timed(func() { l.sleep(max(l.span(15*time.Second), time.Second)) }).Seconds()
	l.report(name+"idle", "%s of a core; %d connections to the targets", s.usageSince(before).times(100/span, "%"),
		source.number("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'tidings target'"))
	l.report(name+"memory", "tidings %d MB, Temporal %d MB", l.residentMB(s.process.PID()), l.residentMB(s.tidings.Temporal.PID()))

	since := time.Now()
	before = s.usageSince(usage{})
	source.exec("UPDATE student SET grade = 2")
	awaitGrade(2)
	l.report(name+"one transaction reaches all", "%.1f s; %s", time.Since(since).Seconds(), s.usageSince(before).times(1, " s"))
	l.sleep(2 * time.Second) // Temporal's index lags
	cost := s.historySince(s.dialTemporal(), since)
	l.report(name+"its history", "%d workflows, %s bytes; tidings peaks at %d MB", cost.workflows, grouped(cost.bytes), s.peakMB())
}

func (l *lab) residentMB(pid int) int {
	kilobytes, err := strconv.Atoi(field(fmt.Sprintf("/proc/%d/status", pid), `VmRSS:\s*(\d+)`))
	l.check(err)
	return kilobytes / 1024
}
