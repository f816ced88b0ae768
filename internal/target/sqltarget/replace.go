package sqltarget

import (
	"context"
	"slices"
)

// replaceParents writes a parent's changed key that rekeyParents could not: a new row and a delete. The new row needs the old one's
// unique values, and the old one must stay until its children have moved, or its delete would be refused or would cascade.
// So the old row gets temporary values first. The result is kept only if that row is gone at the end.
func replaceParents(ctx context.Context, s Session, writes, deletes []*change) error {
	refused := filter(writes, func(c *change) bool { return c.rowErr != nil && c.rowErr.Cause != BadValue })
	tables := contestedParents(refused)
	old := filter(deletes, func(c *change) bool { return tables[c.shape.Table] })
	for pass := 0; pass < swapPasses && len(old) > 0; pass++ {
		if err := s.Exec(ctx, "SAVEPOINT tidings_replace"); err != nil {
			return err
		}
		trials, err := tryReplacing(ctx, s, old, refused, deletes)
		if err != nil {
			return err
		}
		gone := filter(old, func(c *change) bool { return trials[c].rowErr == nil })
		if len(gone) == len(old) {
			for c, trial := range trials {
				if trial.rowErr == nil {
					c.markWritten()
				}
			}
			return s.Exec(ctx, "RELEASE SAVEPOINT tidings_replace")
		}
		for _, undo := range []string{"ROLLBACK TO SAVEPOINT tidings_replace", "RELEASE SAVEPOINT tidings_replace"} {
			if err := s.Exec(ctx, undo); err != nil {
				return err
			}
		}
		old = gone
	}
	return nil
}

// contestedParents returns the tables that have refused a row as a duplicate, and whose children lack a parent.
func contestedParents(refused []*change) map[*Table]bool {
	duplicates := byShape(filter(refused, func(c *change) bool { return c.rowErr.Cause == UniqueViolation }))
	orphans := byShape(filter(refused, func(c *change) bool { return c.rowErr.Cause == ForeignKeyViolation }))
	tables := map[*Table]bool{}
	for _, group := range duplicates {
		parent := group[0].shape.Table
		tables[parent] = slices.ContainsFunc(orphans, func(children []*change) bool { return children[0].shape.Table.RefersTo(parent) })
	}
	return tables
}

// tryReplacing moves the old rows out of the way, and applies copies of the other changes. It returns the copy of each.
func tryReplacing(ctx context.Context, s Session, old, writes, deletes []*change) (map[*change]*change, error) {
	trials := map[*change]*change{}
	copies := func(changes []*change) (list []*change) {
		for _, c := range changes {
			trials[c] = &change{shape: c.shape, values: c.values}
			list = append(list, trials[c])
		}
		return list
	}
	if err := moveToTemporaryValues(ctx, s, withUniqueColumns(old)); err != nil {
		return nil, err
	}
	if err := applyWrites(ctx, s, copies(writes)); err != nil {
		return nil, err
	}
	return trials, applyDeletes(ctx, s, copies(deletes))
}

// withUniqueColumns returns the deletes' keys in shapes that also have the unique columns which may take temporary values.
// A column that is referred to may not, since its value would cascade.
func withUniqueColumns(deletes []*change) (rows []*change) {
	for _, group := range byShape(deletes) {
		key := group[0].shape
		shape := &Shape{Table: key.Table, Columns: slices.Clone(key.Columns[:key.KeyLen]), KeyLen: key.KeyLen}
		for _, column := range key.Table.Columns {
			if column.InUniqueIndex && !column.Referenced && !column.Immutable && shape.Index(column.Name) < 0 {
				shape.Columns = append(shape.Columns, column)
			}
		}
		for _, c := range group {
			rows = append(rows, &change{shape: shape, values: c.values})
		}
	}
	return rows
}
