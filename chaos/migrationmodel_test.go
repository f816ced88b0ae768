//go:build unix

package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/tidings/tidings/internal/testing/testenv"
)

// column is an integer or a text of some width.
type column struct {
	name  string
	text  bool
	width int // a length, or an index of integerTypes
}

var integerTypes = []string{"smallint", "int", "bigint"}

func (c column) sqlType() string {
	if c.text {
		return fmt.Sprintf("varchar(%d)", c.width)
	}
	return integerTypes[c.width]
}

func (c column) definition() string { return c.name + " " + c.sqlType() }

func (c column) widened() column {
	if c.text {
		c.width += 7
	} else {
		c.width = min(c.width+1, len(integerTypes)-1)
	}
	return c
}

// value returns a literal that needs the column's whole width, so that a target which has not been widened refuses it.
func (c column) value(dice *rand.Rand) string {
	if c.text {
		return fmt.Sprintf("'%c%s'", 'a'+dice.IntN(26), strings.Repeat("é", c.width-1))
	}
	return fmt.Sprint([]int64{1 << 14, 1 << 30, 1 << 62}[c.width] + dice.Int64N(100))
}

// migratedTable is one of the application's tables. Its lock keeps its own writer out while the columns change.
type migratedTable struct {
	sync.Mutex
	db      *testenv.DB
	mariaDB bool
	dice    *rand.Rand // for migrations
	name    string
	columns []column // the first is the key
	named   int      // the number of names made up so far
}

func newMigratedTable(db *testenv.DB, mariaDB bool, dice *rand.Rand, name string) *migratedTable {
	t := &migratedTable{db: db, mariaDB: mariaDB, dice: dice, name: name}
	t.columns = []column{{name: "id"}, {name: "title", text: true, width: 4}, {name: "size"}, {name: "note", text: true, width: 9}}
	t.create(name)
	var rows []string
	for id := range 60 {
		rows = append(rows, fmt.Sprintf("(%d, 't%[1]d', %[1]d, 'note %[1]d')", id))
	}
	db.Exec("INSERT INTO " + name + " VALUES " + strings.Join(rows, ", "))
	return t
}

func (t *migratedTable) create(name string) {
	t.db.Exec(fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s))", name, t.list(column.definition), t.columns[0].name))
}

func (t *migratedTable) list(format func(column) string) string {
	parts := make([]string, len(t.columns))
	for i, c := range t.columns {
		parts[i] = format(c)
	}
	return strings.Join(parts, ", ")
}

func (t *migratedTable) names() string { return t.list(func(c column) string { return c.name }) }

func (t *migratedTable) write(session *testenv.Session, dice *rand.Rand) error {
	t.Lock()
	defer t.Unlock()
	return session.Try("BEGIN; " + t.statement(dice) + "; COMMIT")
}

// statement makes one random change. Only some of the rows are ever written, so the others must arrive by themselves.
func (t *migratedTable) statement(dice *rand.Rand) string {
	key, other := t.columns[0], t.columns[1+dice.IntN(len(t.columns)-1)]
	id := key.value(dice)
	remove := fmt.Sprintf("DELETE FROM %s WHERE %s = %s", t.name, key.name, id)
	switch dice.IntN(4) {
	case 0:
		return remove
	case 1:
		return fmt.Sprintf("UPDATE %s SET %s = %s WHERE %s = %s", t.name, other.name, other.value(dice), key.name, id)
	}
	values := t.list(func(c column) string {
		if c == key {
			return id
		}
		return c.value(dice)
	})
	return fmt.Sprintf("%s; INSERT INTO %s (%s) VALUES (%s)", remove, t.name, t.names(), values)
}

func (t *migratedTable) alter(format string, args ...any) string {
	return "ALTER TABLE " + t.name + " " + fmt.Sprintf(format, args...) + ";"
}

func (t *migratedTable) newName() string {
	t.named++
	return fmt.Sprint("c", t.named)
}

func (t *migratedTable) newColumn() column {
	if t.dice.IntN(2) == 0 {
		return column{name: t.newName(), text: true, width: 3}
	}
	return column{name: t.newName()}
}

// pick returns the index of a column outside the key.
func (t *migratedTable) pick() int { return 1 + t.dice.IntN(len(t.columns)-1) }

// The following methods change the model, and return the statement that does the same to the table.

func (t *migratedTable) add(c column) string {
	t.columns = append(t.columns, c)
	if t.dice.IntN(2) == 0 {
		return t.alter("ADD %s NOT NULL DEFAULT %s", c.definition(), c.value(t.dice))
	}
	return t.alter("ADD %s", c.definition())
}

func (t *migratedTable) drop(i int) string {
	name := t.columns[i].name
	t.columns = slices.Delete(t.columns, i, i+1)
	return t.alter("DROP COLUMN %s", name)
}

func (t *migratedTable) rename(i int, name string) string {
	was := t.columns[i].name
	t.columns[i].name = name
	return t.alter("RENAME COLUMN %s TO %s", was, name)
}

func (t *migratedTable) widen(i int) string {
	t.columns[i] = t.columns[i].widened()
	if t.mariaDB {
		return t.alter("MODIFY %s", t.columns[i].definition())
	}
	return t.alter("ALTER %s TYPE %s", t.columns[i].name, t.columns[i].sqlType())
}

func (t *migratedTable) backfill(c column) string {
	return fmt.Sprintf("UPDATE %s SET %s = %s WHERE %s %% 2 = 0;", t.name, c.name, c.value(t.dice), t.columns[0].name)
}
