//go:build unix

package chaos

import (
	"fmt"
	"slices"
	"strings"
)

// migration changes a table, whose lock the caller holds. It calls pause between the steps of its deployment, where the
// application writes and the hub may look.
type migration struct {
	name string
	run  func(t *migratedTable, pause func())
}

// toolMigrations are what migration tools do.
var toolMigrations = []migration{
	{name: "several changes and a backfill in one transaction", run: func(t *migratedTable, _ func()) {
		c := t.newColumn()
		t.db.Exec("BEGIN;" + t.widen(t.pick()) + t.rename(t.pick(), t.newName()) + t.add(c) + t.backfill(c) + "COMMIT")
	}},
	{name: "add, copy, drop and rename", run: func(t *migratedTable, pause func()) {
		i := t.pick()
		old, fresh := t.columns[i], t.columns[i].widened()
		fresh.name = t.newName()
		t.columns = append(t.columns, fresh)
		t.db.Exec(t.alter("ADD %s", fresh.definition()))
		pause()
		t.db.Exec(fmt.Sprintf("UPDATE %s SET %s = %s;", t.name, fresh.name, old.name) + t.drop(i))
		pause()
		t.db.Exec(t.rename(len(t.columns)-1, old.name))
	}},
	{name: "a swap that keeps the old table, as gh-ost's", run: func(t *migratedTable, _ func()) {
		fresh, old := t.rebuild(), "_"+t.name+"_del"
		t.db.Exec("DROP TABLE IF EXISTS " + old)
		for name, definition := range t.triggers(fresh) {
			t.db.Exec("CREATE TRIGGER " + name + "_gho " + definition)
		}
		t.swap(fresh, old)
	}},
	{name: "a swap that drops the old table, as pt-online-schema-change's", run: func(t *migratedTable, _ func()) {
		fresh, old := t.rebuild(), "_"+t.name+"_old"
		for name, definition := range t.triggers(fresh) {
			t.db.Exec("DROP TRIGGER IF EXISTS " + name + "; CREATE TRIGGER " + name + " " + definition)
		}
		t.swap(fresh, old)
		t.db.Exec("DROP TABLE " + old)
	}},
	{name: "a transaction that is rolled back", run: func(t *migratedTable, _ func()) {
		before := slices.Clone(t.columns)
		script := t.backfill(t.columns[t.pick()])
		if !t.mariaDB { // whose DDL commits
			script += t.add(t.newColumn()) + t.drop(t.pick()) + t.widen(0)
		}
		t.db.Exec("BEGIN;" + script + "ROLLBACK")
		t.columns = before
	}},
	{name: "up and down", run: func(t *migratedTable, pause func()) {
		i := t.pick()
		name := t.columns[i].name
		t.db.Exec(t.rename(i, t.newName()) + t.add(t.newColumn()))
		pause()
		t.db.Exec(t.drop(len(t.columns)-1) + t.rename(i, name))
	}},
	{name: "drop a column and add it again", run: func(t *migratedTable, pause func()) {
		t.db.Exec(t.add(t.newColumn()))
		i := t.pick()
		c := t.columns[i]
		t.db.Exec(t.drop(i))
		pause()
		t.db.Exec(t.add(c))
	}},
}

var plainMigrations = []migration{
	{name: "widen the key", run: func(t *migratedTable, _ func()) { t.db.Exec(t.widen(0)) }},
	{name: "move the key to a new column", run: func(t *migratedTable, pause func()) {
		old, fresh := t.columns[0], t.columns[0].widened()
		fresh.name = t.newName()
		t.columns = append(t.columns, fresh)
		t.db.Exec(t.alter("ADD %s", fresh.definition()))
		pause()
		t.db.Exec(fmt.Sprintf("UPDATE %s SET %s = %s;", t.name, fresh.name, old.name) +
			t.alter("DROP COLUMN %s, ADD PRIMARY KEY (%s)", old.name, fresh.name))
		t.columns[0] = fresh
		t.columns = t.columns[:len(t.columns)-1]
		pause()
		t.db.Exec(t.rename(0, old.name))
	}},
	{name: "rename the key", run: func(t *migratedTable, _ func()) { t.db.Exec(t.rename(0, t.newName())) }},
	{name: "add", run: func(t *migratedTable, _ func()) { t.db.Exec(t.add(t.newColumn())) }},
	{name: "widen", run: func(t *migratedTable, _ func()) { t.db.Exec(t.widen(t.pick())) }},
	{name: "rename", run: func(t *migratedTable, _ func()) { t.db.Exec(t.rename(t.pick(), t.newName())) }},
	{name: "drop", run: func(t *migratedTable, _ func()) {
		if len(t.columns) == 2 {
			t.db.Exec(t.add(t.newColumn()))
		}
		t.db.Exec(t.drop(t.pick()))
	}},
}

// rebuild makes a copy of the table with one column more and one wider, and returns its name. The copy lacks a row, whose
// removal no trigger has seen.
func (t *migratedTable) rebuild() string {
	fresh, kept, key := "_"+t.name+"_new", t.names(), t.columns[0].name
	i := t.pick()
	t.columns[i] = t.columns[i].widened()
	t.columns = append(t.columns, t.newColumn())
	t.create(fresh)
	t.db.Exec(fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s WHERE %s > (SELECT min(%[4]s) FROM %[3]s)", fresh, kept, t.name, key))
	return fresh
}

func (t *migratedTable) swap(fresh, old string) {
	if t.mariaDB {
		t.db.Exec(fmt.Sprintf("RENAME TABLE %s TO %s, %s TO %[1]s", t.name, old, fresh))
		return
	}
	t.db.Exec(fmt.Sprintf("BEGIN; ALTER TABLE %s RENAME TO %s; ALTER TABLE %s RENAME TO %[1]s; COMMIT", t.name, old, fresh))
}

// triggers returns by name the definitions of the table's triggers, for another table. It leaves out those that the server
// would refuse there, and all on PostgreSQL, where a table is rebuilt without them.
func (t *migratedTable) triggers(other string) map[string]string {
	definitions := map[string]string{}
	if !t.mariaDB {
		return definitions
	}
	all := t.db.Text(fmt.Sprintf(`SELECT trigger_name, CONCAT(action_timing, ' ', event_manipulation, ' ON %s FOR EACH ROW ',
		REPLACE(action_statement, '\n', ' ')) FROM information_schema.triggers WHERE trigger_schema = DATABASE()
		AND event_object_table = '%s' AND INSTR(action_statement, '`+"`%s`"+`') AND trigger_name NOT LIKE '%%gho'`,
		other, t.name, t.columns[0].name))
	for line := range strings.Lines(all) {
		name, definition, _ := strings.Cut(line, "|")
		definitions[name] = definition
	}
	return definitions
}
