package sqltarget

import (
	"context"
	"slices"

	"github.com/tidings/tidings/internal/target"
)

// closeRings writes rows that need each other, which a database takes only together. They were
// parted in the search for a bad row, so each set that foreign keys join gets an attempt of its own.
func closeRings(ctx context.Context, s Session, stuck []*change) error {
	rows := filter(stuck, func(c *change) bool { return c.fault.Cause == Dangling })
	neighbours := map[*change][]*change{}
	join := func(a, b *change) {
		neighbours[a], neighbours[b] = append(neighbours[a], b), append(neighbours[b], a)
	}
	references(rows, join)
	// A delete does not say what its row refers to, so all deletes count as one set.
	deletes := filter(rows, func(c *change) bool { return c.shape.Action == target.Delete })
	for i := 1; i < len(deletes); i++ {
		join(deletes[i-1], deletes[i])
	}
	place := make(map[*change]int, len(rows))
	for i, c := range rows {
		place[c] = i
	}
	for _, c := range rows {
		if neighbours[c] == nil {
			continue
		}
		ring := parentsFirst([]*change{c}, func(c *change) []*change { return neighbours[c] })
		slices.SortFunc(ring, func(a, b *change) int { return place[a] - place[b] })
		fault, err := attempt(ctx, s, ring)
		if err != nil {
			return err
		}
		for _, member := range ring {
			if delete(neighbours, member); fault == nil {
				member.fault, member.settled = nil, true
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
		for _, f := range child.Table.Foreign {
			from, parents := child.places(f.From), map[string]*change{}
			if slices.Contains(from, -1) {
				continue
			}
			for _, parent := range shapes {
				if to := parent.places(f.To); parent.Table.Name == f.Parent && !slices.Contains(to, -1) {
					for _, c := range groups[parent] {
						parents[c.spell(to)] = c
					}
				}
			}
			for _, c := range groups[child] {
				if parent := parents[c.spell(from)]; parent != nil {
					report(c, parent)
				}
			}
		}
	}
}
