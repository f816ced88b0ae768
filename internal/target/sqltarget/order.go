package sqltarget

import (
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/target"
)

// orderChanges flattens the groups, each of which has the rows of one write. Parents are written before their
// children, and deleted after them. Deletes come last, so that none cascades to a child that is moving to another parent.
func orderChanges(tables []*Table, groups [][]*change) []*change {
	parentsOf := func(t *Table) []*Table {
		return slices.DeleteFunc(slices.Clone(tables), func(parent *Table) bool { return !t.RefersTo(parent) })
	}
	rank := map[*Table]int{}
	for i, t := range parentsFirst(tables, parentsOf) {
		rank[t] = i
	}
	position := func(s *Shape) int {
		if s.Action == target.Delete {
			return 2*len(tables) - rank[s.Table]
		}
		return rank[s.Table]
	}
	slices.SortStableFunc(groups, func(a, b []*change) int { return position(a[0].shape) - position(b[0].shape) })
	for i, group := range groups {
		groups[i] = ancestorsFirst(group)
	}
	return slices.Concat(groups...)
}

// ancestorsFirst orders the rows of one write by the foreign keys from their table to itself.
func ancestorsFirst(group []*change) []*change {
	table := group[0].shape.Table
	if !table.RefersTo(table) {
		return group
	}
	parents := map[*change][]*change{}
	references(group, func(child, parent *change) { parents[child] = append(parents[child], parent) })
	return parentsFirst(group, func(c *change) []*change { return parents[c] })
}

// parentsFirst sorts topologically. It breaks a cycle where it meets it.
func parentsFirst[T comparable](items []T, parents func(T) []T) []T {
	sorted, seen := make([]T, 0, len(items)), make(map[T]bool, len(items))
	var visit func(items []T)
	visit = func(items []T) {
		for _, item := range items {
			if !seen[item] {
				seen[item] = true
				visit(parents(item))
				sorted = append(sorted, item)
			}
		}
	}
	visit(items)
	return sorted
}

// reverseWithinWrites reverses the order of the rows within each write. A chain of rows that each wait for the next
// is then written in one round.
func reverseWithinWrites(changes []*change) {
	for start, i := 0, 1; i <= len(changes); i++ {
		if i == len(changes) || changes[i].shape != changes[start].shape {
			slices.Reverse(changes[start:i])
			start = i
		}
	}
}

// linkDependencies makes each change wait for the earlier changes to the same row. Changes that commute do not wait
// for each other, so whichever of them can insert the row may go first.
func linkDependencies(groups [][]*change) {
	writes := map[*Table]int{}
	for _, group := range groups {
		writes[group[0].shape.Table]++
	}
	type row struct {
		table        *Table
		columns, key string
	}
	earlier := map[row][]*change{}
	for _, group := range groups {
		shape := group[0].shape
		writes[shape.Table]--
		followed := writes[shape.Table] > 0
		if !followed && len(earlier) == 0 {
			continue
		}
		var names []string
		for _, c := range shape.Columns[:shape.KeyLen] {
			names = append(names, c.Name)
		}
		slices.Sort(names)
		columns := strings.Join(names, "\x00")
		key := shape.positions(names)
		for _, c := range group {
			r := row{table: shape.Table, columns: columns, key: c.joinValues(key)}
			c.after = filter(earlier[r], func(e *change) bool { return !commute(e.shape, shape) })
			if followed {
				earlier[r] = append(earlier[r], c)
			}
		}
	}
}

// commute reports whether two writes to one row have the same result in either order.
func commute(a, b *Shape) bool {
	return a.Action == b.Action &&
		!slices.ContainsFunc(a.Columns[a.KeyLen:], func(c *Column) bool { return b.Index(c.Name) >= 0 })
}

func (s *Shape) positions(columns []string) []int {
	positions := make([]int, len(columns))
	for i, name := range columns {
		positions[i] = s.Index(name)
	}
	return positions
}

// joinValues joins the row's values at these positions into a map key.
func (c *change) joinValues(positions []int) string {
	text := ""
	for i, position := range positions {
		if i > 0 {
			text += "\x00"
		}
		text += c.values[position].Text
	}
	return text
}
