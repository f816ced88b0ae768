package mysql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
)

// step is one foreign key at work in a cascade. It deletes the child's rows, or else writes the key's columns.
type step struct {
	key     *foreignKey
	action  action
	deletes bool
	first   bool    // the statement's own row sets it off
	after   []*step // the steps that set it off
}

// cascadeFrom returns every step that deleting or updating a row of a table can set off. A key gives at most three steps,
// so a cycle of keys becomes a cycle of steps.
func cascadeFrom(root mysqldb.Table, deletes bool, keys []*foreignKey) (steps []*step) {
	add := func(key *foreignKey, parentDeleted bool, previous *step) {
		act := key.onUpdate
		if parentDeleted {
			act = key.onDelete
		}
		if act == "" {
			return
		}
		next := &step{key: key, action: act, deletes: parentDeleted && act == cascade}
		at := slices.IndexFunc(steps, func(s *step) bool { return s.key == key && s.action == act && s.deletes == next.deletes })
		if at < 0 {
			steps = append(steps, next)
		} else {
			next = steps[at]
		}
		if previous == nil {
			next.first = true
		} else {
			next.after = append(next.after, previous)
		}
	}
	for _, key := range keys {
		if key.parent == root {
			add(key, deletes, nil)
		}
	}
	for i := 0; i < len(steps); i++ {
		previous := steps[i]
		for _, key := range keys {
			if key.parent == previous.key.child && (previous.deletes || previous.key.writesAny(key.referenced)) {
				add(key, previous.deletes, previous)
			}
		}
	}
	return steps
}

// earlier returns the steps that lead to this one, which is among them if it lies on a cycle.
func (s *step) earlier() []*step {
	steps := slices.Clone(s.after)
	for i := 0; i < len(steps); i++ {
		for _, previous := range steps[i].after {
			if !slices.Contains(steps, previous) {
				steps = append(steps, previous)
			}
		}
	}
	return steps
}

// chain returns the steps from the trigger's row to this one, or nil if more than one way leads here.
func (s *step) chain() []*step {
	steps := []*step{s}
	for !steps[0].first && len(steps[0].after) == 1 {
		steps = slices.Insert(steps, 0, steps[0].after[0])
	}
	if len(steps[0].after) > 0 {
		return nil
	}
	return steps
}

// childAlias names the rows that a step reaches.
const childAlias = "tidings_child"

// shareLock makes a read see the rows that the cascade sees, which may be newer than the transaction's snapshot. FOR
// UPDATE would fail on a table that the application's statement uses, so the template "cascade" has another way to that lock.
const shareLock = " LOCK IN SHARE MODE"

// rowSource is the part of a query that finds a step's rows: an optional WITH clause, and everything from FROM on.
type rowSource struct {
	With, From string
	tables     []string // those that it reads, each with its alias
}

// cascadeQuery writes the queries with which a trigger on root follows a cascade.
type cascadeQuery struct {
	root *table
	side string // OLD before the cascade, NEW after it
	// updates is set for an UPDATE, which sets a key off only if it changes the columns that the key refers to.
	updates bool
}

// sources returns queries that together find the rows that a step reaches.
func (q cascadeQuery) sources(last *step) (sources []rowSource) {
	if chain := last.chain(); chain != nil {
		return []rowSource{q.join(chain)}
	}
	if last.first {
		sources = append(sources, q.join([]*step{last}))
	}
	reached := newReachedRows(last)
	recursive := rowSource{With: q.with(reached), From: q.fromReached(reached, last)}
	for _, s := range append(last.earlier(), last) {
		recursive.tables = append(recursive.tables, q.aliased(s.key, childAlias))
	}
	return append(sources, recursive)
}

// join finds the rows at the end of a chain. Unlike a recursive query, it needs no temporary table for each parent.
func (q cascadeQuery) join(chain []*step) (rows rowSource) {
	var joined []string
	var condition string
	parent := q.side
	for i, s := range chain {
		alias := childAlias
		if i < len(chain)-1 {
			alias = fmt.Sprint("tidings_step", i+1)
		}
		rows.tables = append(rows.tables, q.aliased(s.key, alias))
		joined = append(joined, q.child(s.key, alias))
		inParent := func(referenced string) string { return parent + "." + mysqldb.Quote(referenced) }
		condition = and(condition, refersTo(s.key, alias, inParent))
		parent = alias
	}
	if q.updates {
		condition = and(condition, q.changed(chain[0].key))
	}
	rows.From = "FROM " + strings.Join(joined, " STRAIGHT_JOIN ") + " WHERE " + condition
	return rows
}

// guard returns the condition under which the trigger's row sets off a cascade that includes the step.
func (q cascadeQuery) guard(last *step) string {
	const enabled = "@@foreign_key_checks"
	if !q.updates {
		return enabled
	}
	var conditions []string
	for _, s := range append(last.earlier(), last) {
		if s.first && !slices.Contains(conditions, q.changed(s.key)) {
			conditions = append(conditions, q.changed(s.key))
		}
	}
	return enabled + " AND (" + strings.Join(conditions, " OR ") + ")"
}

func (q cascadeQuery) changed(key *foreignKey) string {
	columns := make([]mysqldb.Column, len(key.referenced))
	for i, name := range key.referenced {
		columns[i], _ = q.root.column(name)
		columns[i].Name = name
	}
	return "NOT (" + unchanged(columns) + ")"
}

// tableName leaves out the trigger's own database, so that a dump can be restored under another name.
func (q cascadeQuery) tableName(t mysqldb.Table) string {
	if t.Database == q.root.Database {
		t.Database = ""
	}
	return t.String()
}

func (q cascadeQuery) aliased(key *foreignKey, alias string) string {
	return q.tableName(key.child) + " AS " + alias
}

// child forces the key's index, since a scan of the table would lock every row.
func (q cascadeQuery) child(key *foreignKey, alias string) string {
	name := q.aliased(key, alias)
	if key.index == "" {
		return name
	}
	return name + " FORCE INDEX (" + mysqldb.Quote(key.index) + ")"
}

// refersTo returns the condition that a child row refers to the parent whose columns have these values.
func refersTo(key *foreignKey, alias string, value func(referenced string) string) (condition string) {
	for i, column := range key.columns {
		condition = and(condition, alias+"."+mysqldb.Quote(column)+" = "+value(key.referenced[i]))
	}
	return condition
}

func (q cascadeQuery) fromReached(reached reachedRows, s *step) string {
	condition := refersTo(s.key, childAlias, func(referenced string) string {
		return fmt.Sprint("tidings_reached.c", slices.Index(reached.columns, tableColumn{table: s.key.parent, name: referenced}))
	})
	numbers := joinEach(s.after, ", ", reached.number)
	return fmt.Sprintf("FROM tidings_reached STRAIGHT_JOIN %s WHERE tidings_reached.step IN (%s) AND %s",
		q.child(s.key, childAlias), numbers, condition)
}

type tableColumn struct {
	table mysqldb.Table
	name  string
}

// reachedRows describes a recursive query for the rows that a cascade passes through. Each row has its step's number and
// the columns that later steps refer to. The columns of other tables are NULL.
type reachedRows struct {
	steps   []*step
	columns []tableColumn
}

func newReachedRows(last *step) reachedRows {
	reached := reachedRows{steps: last.earlier()}
	for _, s := range append([]*step{last}, reached.steps...) {
		for _, name := range s.key.referenced {
			column := tableColumn{table: s.key.parent, name: name}
			if len(s.after) > 0 && !slices.Contains(reached.columns, column) {
				reached.columns = append(reached.columns, column)
			}
		}
	}
	return reached
}

func (r reachedRows) number(s *step) string { return strconv.Itoa(slices.Index(r.steps, s)) }

func (r reachedRows) selectFrom(s *step, from string) string {
	values := joinEach(r.columns, ", ", func(c tableColumn) string {
		if c.table != s.key.child {
			return "NULL"
		}
		return childAlias + "." + mysqldb.Quote(c.name)
	})
	return fmt.Sprintf("(SELECT %s, %s %s%s)", r.number(s), values, from, shareLock)
}

// with returns the WITH clause. Its first SELECT finds nothing, and gives the columns their types. UNION drops a row that is
// reached twice, which ends the recursion where rows refer to each other.
func (q cascadeQuery) with(reached reachedRows) string {
	types := "SELECT 1000000 AS step"
	for i, c := range reached.columns {
		types += fmt.Sprintf(", (SELECT %s FROM %s WHERE FALSE) AS c%d", mysqldb.Quote(c.name), q.tableName(c.table), i)
	}
	selects := []string{types + " FROM DUAL WHERE FALSE"}
	for _, s := range reached.steps {
		if s.first {
			selects = append(selects, reached.selectFrom(s, q.join([]*step{s}).From))
		}
	}
	for _, s := range reached.steps {
		if len(s.after) > 0 {
			selects = append(selects, reached.selectFrom(s, q.fromReached(reached, s)))
		}
	}
	return "WITH RECURSIVE tidings_reached AS (\n      " + strings.Join(selects, "\n      UNION ") + ")"
}
