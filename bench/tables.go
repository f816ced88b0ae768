package main

import (
	"fmt"
	"strings"
)

// tables measures a lone change before and after the config grows to the size of a real deployment.
func tables(l *lab) {
	s := l.site()
	count := l.count(530)
	rules := count * 14_400 / 530
	p := s.loaded(newWork(l.size(10_000)))
	before := percentile(p.probes(), 50)
	s.stop()

	var entities, mappings strings.Builder
	var inSource, inTarget []string
	for i := range count {
		name := fmt.Sprint("table_", i)
		columns, values, expressions := "id int PRIMARY KEY", "1", "id"
		fmt.Fprintf(&entities, "    %s: {table: %[1]s}\n", name)
		fmt.Fprintf(&mappings, "      - entity: %s\n        columns:\n          id: id\n", name)
		for c := 1; c < (i+1)*rules/count-i*rules/count; c++ {
			columns += fmt.Sprintf(", c%d text", c)
			values += fmt.Sprintf(", 'v%d'", c)
			expressions += fmt.Sprintf(", upper(c%d) || '%d'", c, i)
			fmt.Fprintf(&mappings, "          c%d: upper(c%[1]d) + \"%d\"\n", c, i)
		}
		create := fmt.Sprintf("CREATE TABLE %s (%s)", name, columns)
		p.source.exec(fmt.Sprintf("%s; INSERT INTO %s VALUES (%s)", create, name, values))
		p.target.exec(create)
		inSource = append(inSource, fmt.Sprintf("SELECT ROW(%s)::text FROM %s", expressions, name))
		inTarget = append(inTarget, fmt.Sprintf("SELECT %s::text FROM %[1]s", name))
	}
	applied := timed(func() { s.apply(hub(p.source) + entities.String() + copyTo(p.target) + mappings.String()) })
	loaded := timed(func() { s.start(); s.wait() })
	l.require(p.source.tally(strings.Join(inSource, " UNION ALL ")) == p.target.tally(strings.Join(inTarget, " UNION ALL ")),
		"the new tables differ from the source's")
	s.stop()
	started := timed(func() { s.start(); p.probe() })
	after := percentile(p.probes(), 50)

	l.report("applying "+grouped(count)+" tables with "+grouped(rules)+" column rules", "%.1f s", applied.Seconds())
	l.report("their first load, of a row each", "%.1f s", loaded.Seconds())
	l.report("from a start to the first change in the target", "%.1f s, %d MB", started.Seconds(), s.peakMB())
	l.report("one change, commit to target", "median %s%s", millis(after), versus(after, before, "that with one table"))
}
