package sqltarget

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// maxWitnesses bounds the rows that are tried to confirm one prediction.
const maxWitnesses = 3

// Evaluator is an optional ability of a Session: it applies a table's conditions to rows without writing them.
type Evaluator interface {
	// Bound reports for each row whether it goes to a partition that has this Partial foreign key.
	Bound(ctx context.Context, s RowSet, f ForeignKey) ([]bool, error)

	// FailedChecks returns the error of each row that violates one of its table's CHECK constraints, and nil for the others.
	FailedChecks(ctx context.Context, s RowSet) ([]*RowError, error)
}

// untried reports whether a change is neither written nor refused in this round.
func (c *change) untried() bool { return !c.settled && c.rowErr == nil }

// predict notes that the database will refuse the change.
func (c *change) predict(rowErr *RowError) {
	c.rowErr = rowErr
	c.predicted = true
}

// confirm tries one of the rows whose refusal was predicted for one reason. If the database takes it, as it may
// when a trigger rewrites rows, the prediction is withdrawn from all.
func confirm(ctx context.Context, s Session, suspects []*change) error {
	for _, witness := range suspects[:min(len(suspects), maxWitnesses)] {
		rowErr, err := attempt(ctx, s, []*change{witness})
		if err != nil {
			return err
		}
		if rowErr == nil {
			for _, c := range suspects {
				c.rowErr = nil
				c.predicted = false
				c.blocked = false
			}
			witness.markWritten()
			return nil
		}
		if rowErr.Cause == witness.rowErr.Cause {
			return nil
		}
		witness.rowErr = rowErr
	}
	return nil
}

// predictWrites finds the upserts and updates that the database will refuse, with a few queries for each constraint.
// It also links each row to the rows among them that it has to wait for.
func predictWrites(ctx context.Context, s Session, changes []*change) error {
	groups := byShape(changes)
	for _, group := range groups {
		// Splitting is as cheap for a few rows, and an update of an absent row violates nothing.
		many := len(group) > fanOut && group[0].shape.Action == target.Upsert
		if many {
			if err := predictNulls(ctx, s, group); err != nil {
				return err
			}
			if err := predictChecks(ctx, s, filter(group, (*change).untried)); err != nil {
				return err
			}
		}
		for _, f := range group[0].shape.Table.ForeignKeys {
			if err := predictOrphans(ctx, s, group, f, groups); err != nil {
				return err
			}
		}
		if !many {
			continue
		}
		if err := predictDuplicates(ctx, s, group, groups); err != nil {
			return err
		}
	}
	return nil
}

func predictNulls(ctx context.Context, s Session, group []*change) error {
	for i, column := range group[0].shape.Columns {
		if column.Nullable {
			continue
		}
		suspects := filter(group, func(c *change) bool { return c.untried() && !c.values[i].Valid })
		rowErr := &RowError{Column: column.Name, Reason: fmt.Sprintf("null value in column %q violates not-null constraint", column.Name)}
		for _, c := range suspects {
			c.predict(rowErr)
		}
		if err := confirm(ctx, s, suspects); err != nil {
			return err
		}
	}
	return nil
}

func predictChecks(ctx context.Context, s Session, group []*change) error {
	evaluator, able := s.(Evaluator)
	if !able || len(group) == 0 {
		return nil
	}
	var failed []*RowError
	ok, err := tryQuery(ctx, s, func() (err error) {
		failed, err = evaluator.FailedChecks(ctx, rowSetsOf(group)[0])
		return err
	})
	if err != nil || !ok {
		return err
	}
	suspects := map[*RowError][]*change{}
	for i, rowErr := range failed {
		if rowErr != nil {
			group[i].predict(rowErr)
			suspects[rowErr] = append(suspects[rowErr], group[i])
		}
	}
	for _, rows := range suspects {
		if err := confirm(ctx, s, rows); err != nil {
			return err
		}
	}
	return nil
}

// predictOrphans looks up the parents of a group's rows. A row whose parent is missing waits for the change that
// brings it, and is refused if there is none.
func predictOrphans(ctx context.Context, s Session, group []*change, f ForeignKey, groups [][]*change) error {
	children := project(unsettled(group), f.From)
	found, err := find(ctx, s, children.in(f.Parent, f.To))
	if err != nil || found == nil {
		return err
	}
	bound, err := boundRows(ctx, s, children.changes, f)
	if err != nil {
		return err
	}
	parents := indexRows(groups, f.Parent, f.To)
	var suspects []*change
	for i, c := range children.changes {
		key := children.key(i)
		parent := parents[key]
		if found[key].Count > 0 || parent == c {
			continue
		}
		if parent == nil && !bound[i] {
			continue
		}
		reference := target.Reference{Table: f.Parent, Columns: f.To, Key: KeyOf(children.rows[i])}
		c.references = append(c.references, reference)
		rowErr := foreignKeyError(f.From, fmt.Sprintf("%s is not present in table %s", describeKey(f.From, children.rows[i]), f.Parent))
		switch {
		case parent != nil:
			c.waitsFor = append(c.waitsFor, dependency{on: parent, rowErr: rowErr})
		case c.untried() && c.shape.Action == target.Upsert:
			c.predict(rowErr)
			c.blocked = true
			suspects = append(suspects, c)
		}
	}
	return confirm(ctx, s, suspects)
}

// boundRows reports for each row whether it is certain that the foreign key applies to it.
func boundRows(ctx context.Context, s Session, group []*change, f ForeignKey) ([]bool, error) {
	bound := slices.Repeat([]bool{!f.Partial}, len(group))
	evaluator, able := s.(Evaluator)
	if !f.Partial || !able {
		return bound, nil
	}
	_, err := tryQuery(ctx, s, func() error {
		found, err := evaluator.Bound(ctx, rowSetsOf(group)[0], f)
		copy(bound, found)
		return err
	})
	return bound, err
}

// indexRows returns the changes to a table by the matchKey of these columns. Of several with one key, the first counts.
func indexRows(groups [][]*change, table string, columns []string) map[string]*change {
	index := map[string]*change{}
	for _, group := range slices.Backward(groups) {
		if group[0].shape.Table.Name != table {
			continue
		}
		rows := project(group, columns)
		for i, c := range slices.Backward(rows.changes) {
			index[rows.key(i)] = c
		}
	}
	return index
}

func foreignKeyError(columns []string, detail string) *RowError {
	return &RowError{Cause: ForeignKeyViolation, Column: onlyColumn(columns), Reason: "violates foreign key constraint: " + detail}
}

func onlyColumn(columns []string) string {
	if len(columns) != 1 {
		return ""
	}
	return columns[0]
}

func describeKey(columns []string, values []wire.Value) string {
	return "key (" + strings.Join(columns, ", ") + ")=(" + strings.Join(KeyOf(values), ", ") + ")"
}

// predictDuplicates refuses the rows that want a unique value which another row keeps, or gets first.
func predictDuplicates(ctx context.Context, s Session, group []*change, groups [][]*change) error {
	shape := group[0].shape
	key := shape.Columns[:shape.KeyLen]
	// A row must recognize its own key among the stored ones, and those of the other changes.
	plainKinds := []wire.Kind{wire.Int, wire.BigInt, wire.Decimal, wire.UUID, wire.Text, wire.Bytes, wire.Date}
	if slices.ContainsFunc(key, func(c *Column) bool { return !slices.Contains(plainKinds, c.Kind) }) {
		return nil
	}
	changing := indexRows(groups, shape.Table.Name, shape.keyNames())
	for _, unique := range shape.Table.uniqueKeys() {
		if len(unique) == 0 || shape.KeyedBy(unique) {
			continue
		}
		wanted := project(filter(group, (*change).untried), unique)
		search := wanted.in(shape.Table.Name, unique)
		search.Read = key
		found, err := find(ctx, s, search)
		if err != nil {
			return err
		}
		if found == nil {
			continue
		}
		if err := refuseDuplicates(ctx, s, wanted, found, changing); err != nil {
			return err
		}
	}
	return nil
}

// refuseDuplicates is given the stored holder of each wanted value, and the table's changes by key.
func refuseDuplicates(ctx context.Context, s Session, wanted projection, holders map[string]Found, changing map[string]*change) error {
	shape := wanted.changes[0].shape
	columns := columnNames(wanted.columns)
	wants := make(map[*change]string, len(wanted.changes))
	for i, c := range wanted.changes {
		wants[c] = wanted.key(i)
	}
	first := map[string]*change{} // of the rows that want a free value
	var suspects []*change
	for i, c := range wanted.changes {
		value := wants[c]
		rowErr := &RowError{
			Cause: UniqueViolation, Column: onlyColumn(columns),
			Reason: "duplicate key value violates unique constraint: " + describeKey(columns, wanted.rows[i]) + " already exists",
		}
		if holders[value].Count == 0 {
			if first[value] == nil {
				first[value] = c
			} else {
				c.waitsFor = append(c.waitsFor, dependency{on: first[value], rowErr: rowErr, rival: true})
			}
			continue
		}
		holder := changing[matchKey(shape.Columns[:shape.KeyLen], holders[value].Values)]
		if holder == nil || holder != c && wants[holder] == value {
			c.predict(rowErr)
			suspects = append(suspects, c)
		}
	}
	return confirm(ctx, s, suspects)
}
