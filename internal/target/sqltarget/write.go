package sqltarget

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// fanOut is the number of parts into which a rejected set of rows is split. One bad row then costs some dozens
// of statements, and a set of only bad rows little more than one statement each. Prediction spares most such sets.
const fanOut = 16

// change is one row of a call of Write.
type change struct {
	shape      *Shape
	values     []wire.Value
	write, row int
	after      []*change // the changes to the same row that must be settled first
	settled    bool      // written, or finally refused
	isNew      bool      // as in target.Write.New
	outcome
}

// outcome is what the latest round has found out about a change.
type outcome struct {
	rowErr     *RowError
	predicted  bool // rowErr comes from a query, not from an attempt
	blocked    bool // it violates a foreign key whichever other changes are written with it
	waitsFor   []dependency
	references []target.Reference // as in target.Refusal
}

func (c *change) markWritten() {
	c.rowErr = nil
	c.settled = true
}

// Write implements target.Tx.Write. When the database rejects nothing, it makes a single attempt.
func Write(ctx context.Context, s Session, writes []target.Write) ([]target.Refusal, error) {
	changes, err := prepare(ctx, s, writes)
	if err != nil {
		return nil, err
	}
	if err := attemptWithInserts(ctx, s, unsettled(changes)); err != nil {
		return nil, err
	}
	for waiting := unsettled(changes); len(waiting) > 0; waiting = unsettled(waiting) {
		if err := settle(ctx, s, waiting); err != nil {
			return nil, err
		}
	}
	var refusals []target.Refusal
	for _, c := range changes {
		if f := c.rowErr; f != nil {
			refusals = append(refusals, target.Refusal{
				Write: c.write, Row: c.row, Column: f.Column, Reason: f.Reason, Conflict: f.Cause != BadValue, References: c.references,
			})
		}
	}
	slices.SortFunc(refusals, func(a, b target.Refusal) int { return cmp.Or(a.Write-b.Write, a.Row-b.Row) })
	return refusals, nil
}

// prepare converts the rows, refuses those that do not fit their columns, and puts them in order.
func prepare(ctx context.Context, s Session, writes []target.Write) ([]*change, error) {
	var names []string
	for _, w := range writes {
		if len(w.Rows) > 0 && !slices.Contains(names, w.Table.Name) {
			names = append(names, w.Table.Name)
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	tables, err := s.Tables(ctx, names)
	if err != nil {
		return nil, err
	}
	var groups [][]*change
	for i, w := range writes {
		if len(w.Rows) == 0 {
			continue
		}
		shape, err := shapeOf(tables[slices.Index(names, w.Table.Name)], w)
		if err != nil {
			return nil, err
		}
		groups = append(groups, convert(shape, i, w))
	}
	linkDependencies(groups)
	return orderChanges(tables, groups), nil
}

func convert(shape *Shape, write int, w target.Write) []*change {
	width := len(shape.Columns)
	// Two allocations serve all rows.
	values := make([]wire.Value, width*len(w.Rows))
	backing := make([]change, len(w.Rows))
	changes := make([]*change, len(w.Rows))
	for r, row := range w.Rows {
		backing[r] = change{shape: shape, values: values[r*width : (r+1)*width], write: write, row: r, isNew: w.New != nil && w.New[r]}
		c := &backing[r]
		changes[r] = c
		for i, column := range shape.Columns {
			var reason string
			c.values[i], reason = column.Convert(&w.Columns[i], row[i])
			if i < shape.KeyLen && !row[i].Valid {
				reason = "a key cannot be NULL"
			}
			if reason == "" {
				continue
			}
			c.settled = true
			// No row has a key that its columns cannot hold, so an update or delete of such a key is not refused.
			if i >= shape.KeyLen || shape.Action == target.Upsert {
				c.rowErr = &RowError{Column: column.Name, Reason: reason}
			}
			break
		}
	}
	return changes
}

func unsettled(changes []*change) []*change { return filter(changes, (*change).open) }

func (c *change) open() bool { return !c.settled }

func (c *change) ready() bool { return !c.settled && !slices.ContainsFunc(c.after, (*change).open) }

func filter(changes []*change, keep func(*change) bool) []*change {
	return slices.DeleteFunc(slices.Clone(changes), func(c *change) bool { return !keep(c) })
}

// settle tries the changes until a round brings no progress, and then gives up on those in conflict.
// That frees the changes that waited for them, which are left for the next call.
func settle(ctx context.Context, s Session, waiting []*change) error {
	for round := 0; len(waiting) > 0; round++ {
		tried := filter(waiting, (*change).ready)
		if round%2 == 1 {
			reverseWithinWrites(tried)
		}
		if err := writeAccepted(ctx, s, tried); err != nil {
			return err
		}
		conflicting := settleFinished(tried)
		if round > 0 && 2*len(conflicting) > len(tried) {
			if err := swapUniqueValues(ctx, s, conflicting); err != nil {
				return err
			}
			if err := writeConnected(ctx, s, unsettled(conflicting)); err != nil {
				return err
			}
			conflicting = unsettled(conflicting)
		}
		// The first round is never the last: its conflict may be a row that another writer just added.
		if round > 0 && len(conflicting) == len(tried) {
			for _, c := range conflicting {
				c.settled = true
			}
			return nil
		}
		waiting = unsettled(waiting)
	}
	return nil
}

// settleFinished settles the changes that were written or can never be, and returns the others.
func settleFinished(tried []*change) []*change {
	for _, c := range tried {
		c.settled = c.rowErr == nil || c.rowErr.Cause == BadValue
	}
	return unsettled(tried)
}

// writeAccepted writes the changes that the database accepts, and records the error of each other one. If the database
// does not take them all, queries find the refusals that constraints cause, and splitting finds the rest.
func writeAccepted(ctx context.Context, s Session, changes []*change) error {
	if len(changes) == 0 {
		return nil
	}
	refusalLikely := slices.ContainsFunc(changes, func(c *change) bool { return c.predicted })
	for _, c := range changes {
		c.outcome = outcome{}
	}
	if !refusalLikely {
		rowErr, err := attempt(ctx, s, changes)
		if err != nil || rowErr == nil {
			return err
		}
	}
	writes := filter(changes, func(c *change) bool { return c.shape.Action != target.Delete })
	if err := applyWrites(ctx, s, writes); err != nil {
		return err
	}
	deletes := filter(changes, func(c *change) bool { return c.shape.Action == target.Delete })
	if err := rekeyParents(ctx, s, writes, deletes); err != nil {
		return err
	}
	if err := replaceParents(ctx, s, writes, unsettled(deletes)); err != nil {
		return err
	}
	return applyDeletes(ctx, s, unsettled(deletes))
}

func applyWrites(ctx context.Context, s Session, writes []*change) error {
	if err := predictWrites(ctx, s, writes); err != nil {
		return err
	}
	return writeInLevels(ctx, s, writes)
}

func applyDeletes(ctx context.Context, s Session, deletes []*change) error {
	if err := predictDeletes(ctx, s, deletes); err != nil {
		return err
	}
	return writeInLevels(ctx, s, deletes)
}

// writeOrSplit writes the changes that the database accepts, and records the error of each other one. It finds those by splitting.
func writeOrSplit(ctx context.Context, s Session, changes []*change) error {
	if len(changes) == 0 {
		return nil
	}
	rowErr, err := attempt(ctx, s, changes)
	if err != nil {
		return err
	}
	if rowErr == nil || len(changes) == 1 {
		for _, c := range changes {
			c.rowErr = rowErr
		}
		return nil
	}
	for part := range slices.Chunk(changes, (len(changes)+fanOut-1)/fanOut) {
		if err := writeOrSplit(ctx, s, part); err != nil {
			return err
		}
	}
	return nil
}

// attempt writes all of the changes, or none if the database rejects one of them.
func attempt(ctx context.Context, s Session, changes []*change) (*RowError, error) {
	err := s.Attempt(ctx, rowSetsOf(changes))
	if rowErr, refused := errors.AsType[*RowError](err); refused {
		return rowErr, nil
	}
	return nil, err
}

func rowSetsOf(changes []*change) (rowSets []RowSet) {
	for i, c := range changes {
		if i == 0 || c.shape != changes[i-1].shape {
			rowSets = append(rowSets, RowSet{Shape: c.shape})
		}
		last := &rowSets[len(rowSets)-1]
		last.Rows = append(last.Rows, c.values)
	}
	return rowSets
}
