package sqltarget

import (
	"context"
	"slices"

	"github.com/tidings/tidings/internal/target"
)

// writeConnected writes rows that a deferred foreign key accepts only together, such as a parent and its children that change
// the value which joins them. The search for a bad row has separated them, so each connected group gets an attempt of its own.
func writeConnected(ctx context.Context, s Session, conflicting []*change) error {
	rows := filter(conflicting, func(c *change) bool { return c.rowErr.Cause == ForeignKeyViolation && !c.blocked })
	neighbours := map[*change][]*change{}
	join := func(a, b *change) {
		neighbours[a] = append(neighbours[a], b)
		neighbours[b] = append(neighbours[b], a)
	}
	references(rows, join)
	// A delete does not say what its row refers to, so all deletes count as one set.
	deletes := filter(rows, func(c *change) bool { return c.shape.Action == target.Delete })
	for i := 1; i < len(deletes); i++ {
		join(deletes[i-1], deletes[i])
	}
	position := make(map[*change]int, len(rows))
	for i, c := range rows {
		position[c] = i
	}
	for _, c := range rows {
		if neighbours[c] == nil {
			continue
		}
		cycle := parentsFirst([]*change{c}, func(c *change) []*change { return neighbours[c] })
		slices.SortFunc(cycle, func(a, b *change) int { return position[a] - position[b] })
		rowErr, err := attempt(ctx, s, cycle)
		if err != nil {
			return err
		}
		for _, member := range cycle {
			delete(neighbours, member)
			if rowErr == nil {
				member.markWritten()
			}
		}
	}
	return nil
}

// references reports each pair of rows that a foreign key joins, as far as their values show.
func references(rows []*change, report func(child, parent *change)) {
	groups := map[*Shape][]*change{}
	var shapes []*Shape
	for _, c := range rows {
		if groups[c.shape] == nil {
			shapes = append(shapes, c.shape)
		}
		groups[c.shape] = append(groups[c.shape], c)
	}
	for _, child := range shapes {
		for _, f := range child.Table.ForeignKeys {
			from := child.positions(f.From)
			parents := map[string]*change{}
			if slices.Contains(from, -1) {
				continue
			}
			for _, parent := range shapes {
				if to := parent.positions(f.To); parent.Table.Name == f.Parent && !slices.Contains(to, -1) {
					for _, c := range groups[parent] {
						parents[c.joinValues(to)] = c
					}
				}
			}
			for _, c := range groups[child] {
				if parent := parents[c.joinValues(from)]; parent != nil {
					report(c, parent)
				}
			}
		}
	}
}
