package sqltarget

import (
	"context"
	"errors"
	"slices"
)

// Inserter is an optional ability of a Session that inserts rows faster than it upserts them.
type Inserter interface {
	// CanInsert reports whether an Attempt on a New row set of this shape either leaves what an upsert would, or is refused.
	CanInsert(ctx context.Context, s *Shape) (bool, error)
}

// attemptWithInserts makes one attempt in which the rows that are probably new are inserted without a lookup.
// If the database rejects anything, it leaves all changes as they were.
func attemptWithInserts(ctx context.Context, s Session, changes []*change) error {
	inserter, ok := s.(Inserter)
	if !ok || !slices.ContainsFunc(changes, func(c *change) bool { return c.isNew }) {
		return nil
	}
	if slices.ContainsFunc(changes, func(c *change) bool { return !c.ready() }) {
		return nil
	}
	var rowSets []RowSet
	for rest := changes; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].shape == rest[0].shape {
			n++
		}
		parts, err := separateNew(ctx, inserter, rest[:n])
		if err != nil {
			return err
		}
		rowSets = append(rowSets, parts...)
		rest = rest[n:]
	}
	if !slices.ContainsFunc(rowSets, func(s RowSet) bool { return s.New }) {
		return nil
	}
	err := s.Attempt(ctx, rowSets)
	if _, refused := errors.AsType[*RowError](err); refused {
		return nil
	}
	if err != nil {
		return err
	}
	for _, c := range changes {
		c.markWritten()
	}
	return nil
}

// separateNew returns the row sets for changes of one shape. The new rows come last, since an update may free a unique value.
func separateNew(ctx context.Context, inserter Inserter, changes []*change) ([]RowSet, error) {
	added := filter(changes, func(c *change) bool { return c.isNew })
	if len(added) == 0 {
		return rowSetsOf(changes), nil
	}
	can, err := inserter.CanInsert(ctx, changes[0].shape)
	if err != nil || !can {
		return rowSetsOf(changes), err
	}
	inserts := rowSetsOf(added)[0]
	inserts.New = true
	return append(rowSetsOf(filter(changes, func(c *change) bool { return !c.isNew })), inserts), nil
}
