package sqltarget

import (
	"context"
	"slices"

	"github.com/tidings/tidings/internal/target"
)

// CascadeSkipper marks a Session in which the database runs no foreign key's actions. No key is updated in it.
type CascadeSkipper interface {
	SkipsCascades()
}

// rekeyParents writes a new row and the delete of the row that holds its unique value as an update of that row's key.
// The foreign keys then run their ON UPDATE actions, as they did in the source, and not their ON DELETE actions.
func rekeyParents(ctx context.Context, s Session, writes, deletes []*change) error {
	if _, skips := s.(CascadeSkipper); skips {
		return nil
	}
	refused := filter(writes, func(c *change) bool { return c.rowErr != nil && c.rowErr.Cause != BadValue })
	for _, group := range byShape(refused) {
		shape := group[0].shape
		leaving := filter(deletes, func(c *change) bool { return c.shape.Table == shape.Table && c.shape.KeyedBy(shape.keyNames()) })
		if shape.Action != target.Upsert || len(leaving) == 0 {
			continue
		}
		if err := rekeyGroup(ctx, s, group, leaving); err != nil {
			return err
		}
	}
	left := unsettled(refused)
	if len(left) == len(refused) {
		return nil
	}
	// The children of the new keys go in before any delete can cascade to them.
	for _, c := range left {
		c.outcome = outcome{}
	}
	return applyWrites(ctx, s, left)
}

// rekeyGroup is given refused upserts of one shape, and the deletes from their table.
func rekeyGroup(ctx context.Context, s Session, group, deletes []*change) error {
	shape := group[0].shape
	safe, err := hasMovableChildren(ctx, s, shape)
	if err != nil || !safe {
		return err
	}
	key := shape.Columns[:shape.KeyLen]
	// The key's columns come twice: the old values find the row, and the new ones are set.
	move := &Shape{Table: shape.Table, Action: target.Update, Columns: slices.Concat(key, key), KeyLen: shape.KeyLen}
	deleteOf := indexRows(byShape(deletes), shape.Table.Name, shape.keyNames())
	for _, unique := range shape.Table.uniqueKeys() {
		wanted := project(unsettled(group), unique)
		search := wanted.in(shape.Table.Name, unique)
		search.Read = key
		holders, err := find(ctx, s, search)
		if err != nil {
			return err
		}
		for i, c := range wanted.changes {
			holder := holders[wanted.key(i)]
			if holder.Count != 1 {
				continue
			}
			old := deleteOf[matchKey(key, holder.Values)]
			if old == nil || old.settled {
				continue
			}
			update := &change{shape: move, values: slices.Concat(holder.Values, c.values[:shape.KeyLen])}
			rowErr, err := attempt(ctx, s, []*change{update, c})
			if err != nil {
				return err
			}
			if rowErr == nil {
				c.markWritten()
				old.markWritten()
			}
		}
	}
	return nil
}

// hasMovableChildren reports whether the table has children, and a new key would change none of their own keys.
// A child that a cascade gave another key would escape its delete, if the source had replaced the parent with a new row.
func hasMovableChildren(ctx context.Context, s Session, shape *Shape) (bool, error) {
	movable := false
	ok, err := tryQuery(ctx, s, func() error {
		referrers, err := s.Referrers(ctx, shape.Table)
		if err != nil {
			return err
		}
		for _, r := range referrers {
			if !overlap(r.To, shape.keyNames()) {
				continue
			}
			children, err := s.Tables(ctx, []string{r.Child})
			if err != nil {
				return err
			}
			if overlap(r.From, slices.Concat(children[0].uniqueKeys()...)) {
				return nil
			}
		}
		movable = len(referrers) > 0
		return nil
	})
	return ok && movable, err
}

func (t *Table) uniqueKeys() [][]string {
	if len(t.Key) == 0 {
		return t.Unique
	}
	return append([][]string{t.Key}, t.Unique...)
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}
