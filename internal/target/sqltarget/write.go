package sqltarget

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// fanOut is into how many parts a refused set of rows is cut. One bad row then costs some dozens
// of statements, and a set of only bad rows little more than one statement each.
const fanOut = 16

// change is one row of a call of Write.
type change struct {
	shape      *Shape
	values     []wire.Value
	write, row int
	after      []*change // the changes to the same row that must be settled first
	fault      *Fault    // of the last attempt
	settled    bool      // written, or refused for good
}

// Write fills target.Tx.Write. When the database objects to nothing, it makes a single attempt.
func Write(ctx context.Context, s Session, writes []target.Write) ([]target.Refusal, error) {
	changes, err := prepare(ctx, s, writes)
	if err != nil {
		return nil, err
	}
	for waiting := unsettled(changes); len(waiting) > 0; waiting = unsettled(waiting) {
		if err := settle(ctx, s, waiting); err != nil {
			return nil, err
		}
	}
	var refusals []target.Refusal
	for _, c := range changes {
		if f := c.fault; f != nil {
			refusals = append(refusals, target.Refusal{
				Write: c.write, Row: c.row, Column: f.Column, Reason: f.Reason, Conflict: f.Cause != BadValue,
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
	link(groups)
	return order(tables, groups), nil
}

func convert(shape *Shape, write int, w target.Write) []*change {
	width := len(shape.Columns)
	values, room := make([]wire.Value, width*len(w.Rows)), make([]change, len(w.Rows))
	changes := make([]*change, len(w.Rows))
	for r, row := range w.Rows {
		c := &room[r]
		changes[r], *c = c, change{shape: shape, values: values[r*width : (r+1)*width], write: write, row: r}
		for i, column := range shape.Columns {
			var reason string
			if c.values[i], reason = column.Convert(&w.Columns[i], row[i]); i < shape.KeyLen && !row[i].Valid {
				reason = "a key cannot be NULL"
			}
			if reason == "" {
				continue
			}
			// No row has a key that its columns cannot hold, so there is none to update or delete.
			if c.settled = true; i >= shape.KeyLen || shape.Action == target.Upsert {
				c.fault = &Fault{Column: column.Name, Reason: reason}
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
			turn(tried)
		}
		if err := sift(ctx, s, tried); err != nil {
			return err
		}
		stuck := conclude(tried)
		if round > 0 && 2*len(stuck) > len(tried) {
			if err := swap(ctx, s, stuck); err != nil {
				return err
			}
			if err := closeRings(ctx, s, unsettled(stuck)); err != nil {
				return err
			}
			stuck = unsettled(stuck)
		}
		// The first round is never the last: its conflict may be a row that another writer just added.
		if round > 0 && len(stuck) == len(tried) {
			for _, c := range stuck {
				c.settled = true
			}
			return nil
		}
		waiting = unsettled(waiting)
	}
	return nil
}

// conclude settles the changes that were written or can never be, and returns the others.
func conclude(tried []*change) []*change {
	for _, c := range tried {
		c.settled = c.fault == nil || c.fault.Cause == BadValue
	}
	return unsettled(tried)
}

// sift writes the changes that the database takes, and sets the fault of the others.
func sift(ctx context.Context, s Session, changes []*change) error {
	if len(changes) == 0 {
		return nil
	}
	fault, err := attempt(ctx, s, changes)
	if err != nil {
		return err
	}
	if fault == nil || len(changes) == 1 {
		for _, c := range changes {
			c.fault = fault
		}
		return nil
	}
	for part := range slices.Chunk(changes, (len(changes)+fanOut-1)/fanOut) {
		if err := sift(ctx, s, part); err != nil {
			return err
		}
	}
	return nil
}

// attempt writes all of the changes, or returns what the database holds against one of them.
func attempt(ctx context.Context, s Session, changes []*change) (*Fault, error) {
	var steps []Step
	for i, c := range changes {
		if i == 0 || c.shape != changes[i-1].shape {
			steps = append(steps, Step{Shape: c.shape})
		}
		last := &steps[len(steps)-1]
		last.Rows = append(last.Rows, c.values)
	}
	err := s.Attempt(ctx, steps)
	if fault, refused := errors.AsType[*Fault](err); refused {
		return fault, nil
	}
	return nil, err
}
