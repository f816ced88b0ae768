package main

import (
	"fmt"
	"strings"
	"time"
)

// rentalTable is a table of a generated database that has the tables, sizes and foreign keys of the Pagila sample.
type rentalTable struct {
	name        string
	rows        int
	parents     []string
	partitioned bool // its foreign keys are declared on its partitions
}

// rentalTables are in alphabetical order, as tidings init lists them, which puts most children before their parents.
var rentalTables = []rentalTable{
	{name: "actor", rows: 200},
	{name: "address", rows: 600, parents: []string{"city"}},
	{name: "category", rows: 16},
	{name: "city", rows: 600, parents: []string{"country"}},
	{name: "country", rows: 110},
	{name: "customer", rows: 600, parents: []string{"address", "store"}},
	{name: "film", rows: 1000, parents: []string{"language"}},
	{name: "film_actor", rows: 5500, parents: []string{"actor", "film"}},
	{name: "film_category", rows: 2400, parents: []string{"category", "film"}},
	{name: "inventory", rows: 4600, parents: []string{"film", "store"}},
	{name: "language", rows: 6},
	{name: "payment", rows: 16_000, parents: []string{"customer", "rental", "staff"}, partitioned: true},
	{name: "rental", rows: 16_000, parents: []string{"customer", "inventory", "staff"}},
	{name: "staff", rows: 1500, parents: []string{"address", "store"}},
	{name: "store", rows: 500, parents: []string{"address"}},
}

const rentalPartitions = 7

// foreignKeys starts the hub and the subscriber together, so the subscriber meets a hub that is still loading.
func foreignKeys(l *lab) {
	var empty time.Duration
	l.part("an empty database", func(l *lab) {
		empty = loadRentals(l, false)
		l.report("first load", "%s", millis(empty))
	})
	l.part("the source's schema", func(l *lab) {
		took := loadRentals(l, true)
		l.report("first load", "%s%s", millis(took), versus(took, empty, "an empty database"))
	})
}

// loadRentals returns how long the first load takes, from the start of the process.
func loadRentals(l *lab, ownSchema bool) time.Duration {
	s := l.site()
	source, target := l.database(s.pg), l.database(s.pg)
	createRentals(source)
	fillRentals(source)
	constrainRentals(source)
	if ownSchema {
		createRentals(target)
		constrainRentals(target)
	}
	var entities, rules strings.Builder
	for _, t := range rentalTables {
		fmt.Fprintf(&entities, "    %s: {table: %[1]s}\n", t.name)
		fmt.Fprintf(&rules, "      - {entity: %s, create: %t}\n", t.name, !ownSchema)
	}
	s.apply(fmt.Sprintf("hub:\n  name: rentals\n  source: %s\n  entities:\n%ssubscribers:\n  copy:\n    target: %s\n    rules:\n%s",
		string(source.url), &entities, string(target.url), &rules))
	took := timed(func() {
		s.start()
		s.wait()
	})
	for _, t := range rentalTables {
		query := "SELECT t::text FROM " + t.name + " t"
		l.require(source.tally(query) == target.tally(query), "table %s differs", t.name)
	}
	return took
}

// storedIn returns the tables that hold the rows: the partitions, or else the table itself.
func (t rentalTable) storedIn() []string {
	if !t.partitioned {
		return []string{t.name}
	}
	names := make([]string, rentalPartitions)
	for i := range names {
		names[i] = fmt.Sprintf("%s_%d", t.name, i)
	}
	return names
}

func createRentals(d *database) {
	for _, t := range rentalTables {
		columns := "id int PRIMARY KEY, note text NOT NULL, last_update timestamptz NOT NULL"
		for _, parent := range t.parents {
			columns += ", " + parent + "_id int NOT NULL"
		}
		if !t.partitioned {
			d.exec(fmt.Sprintf("CREATE TABLE %s (%s)", t.name, columns))
			continue
		}
		d.exec(fmt.Sprintf("CREATE TABLE %s (%s) PARTITION BY HASH (id)", t.name, columns))
		for i, name := range t.storedIn() {
			d.exec(fmt.Sprintf("CREATE TABLE %s PARTITION OF %s FOR VALUES WITH (MODULUS %d, REMAINDER %d)",
				name, t.name, rentalPartitions, i))
		}
	}
}

func fillRentals(d *database) {
	rows := map[string]int{}
	for _, t := range rentalTables {
		rows[t.name] = d.lab.count(t.rows)
	}
	for _, t := range rentalTables {
		values := "i, md5(i::text), now()"
		for _, parent := range t.parents {
			values += fmt.Sprintf(", 1 + i * 31 %% %d", rows[parent])
		}
		d.exec(fmt.Sprintf("INSERT INTO %s SELECT %s FROM generate_series(1, %d) i", t.name, values, rows[t.name]), "ANALYZE "+t.name)
	}
}

func constrainRentals(d *database) {
	for _, t := range rentalTables {
		for _, name := range t.storedIn() {
			for _, parent := range t.parents {
				d.exec(fmt.Sprintf("ALTER TABLE %s ADD FOREIGN KEY (%s_id) REFERENCES %[2]s", name, parent))
				d.exec(fmt.Sprintf("CREATE INDEX ON %s (%s_id)", name, parent))
			}
		}
	}
}
