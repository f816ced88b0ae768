package sqltarget

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tidings/tidings/internal/target"
)

// dependency makes a change wait for another, whose outcome decides its own.
type dependency struct {
	on     *change
	rowErr *RowError // of the waiting change, if the outcome is against it
	rival  bool      // the other takes a value that both want, so it is its success that refuses the waiting change
}

func (d dependency) refuses() bool { return (d.on.rowErr == nil) == d.rival }

// component is one change, or the changes on a cycle of dependencies, which a database accepts only together.
type component []*change

func (m component) cyclic() bool {
	return len(m) > 1 || slices.ContainsFunc(m[0].waitsFor, func(d dependency) bool { return d.on == m[0] })
}

// components returns the strongly connected components, each after those that it waits for. This is Tarjan's algorithm.
func components(changes []*change) (sorted []component) {
	const done = math.MaxInt
	position := make(map[*change]int, len(changes)) // on the stack
	var stack []*change
	var visit func(c *change) (lowest int)
	visit = func(c *change) int {
		if at, seen := position[c]; seen {
			return at
		}
		at := len(stack)
		position[c] = at
		stack = append(stack, c)
		lowest := at
		for _, d := range c.waitsFor {
			if d.on.untried() {
				lowest = min(lowest, visit(d.on))
			}
		}
		if lowest < at {
			return lowest
		}
		sorted = append(sorted, slices.Clone(stack[at:]))
		for _, member := range stack[at:] {
			position[member] = done
		}
		stack = stack[:at]
		return done
	}
	for _, c := range changes {
		visit(c)
	}
	return sorted
}

// levelsOf groups components so that each comes after those that it waits for. A chain of inserts into one table
// stays on one level, as one statement writes it in order.
func levelsOf(sorted []component) (levels [][]component) {
	levelOf := map[*change]int{}
	onCycle := map[*change]bool{}
	for _, m := range sorted {
		level, cyclic := 0, m.cyclic()
		for _, c := range m {
			for _, d := range c.waitsFor {
				earlier, placed := levelOf[d.on]
				chained := d.on.shape == c.shape && c.shape.Action != target.Delete && !cyclic && !onCycle[d.on] && !d.rival
				if placed && !chained {
					earlier++
				}
				level = max(level, earlier)
			}
		}
		for _, c := range m {
			levelOf[c] = level
			onCycle[c] = cyclic
		}
		if level == len(levels) {
			levels = append(levels, nil)
		}
		levels[level] = append(levels[level], m)
	}
	return levels
}

// writeInLevels writes the untried changes in the order of their dependencies. It does not try those that wait for a refused one.
func writeInLevels(ctx context.Context, s Session, changes []*change) error {
	for _, level := range levelsOf(components(filter(changes, (*change).untried))) {
		if err := confirm(ctx, s, predictDependents(level)); err != nil {
			return err
		}
		var single []*change
		var cycles []component
		for _, m := range level {
			if m.cyclic() && m[0].untried() {
				cycles = append(cycles, m)
			} else {
				single = append(single, filter(m, (*change).untried)...)
			}
		}
		if err := writeOrSplit(ctx, s, slices.Concat(byShape(single)...)); err != nil {
			return err
		}
		if err := writeCycles(ctx, s, cycles); err != nil {
			return err
		}
	}
	return nil
}

// predictDependents refuses and returns the changes whose dependencies have turned out against them.
func predictDependents(level []component) (suspects []*change) {
	for _, m := range level {
		if !slices.ContainsFunc(m, func(c *change) bool { return slices.ContainsFunc(c.waitsFor, dependency.refuses) }) {
			continue
		}
		for _, c := range m {
			// On a cycle, a change may be refused only through the others.
			d := c.waitsFor[max(slices.IndexFunc(c.waitsFor, dependency.refuses), 0)]
			if c.shape.Action == target.Update {
				continue
			}
			c.predict(d.rowErr)
			c.blocked = d.on.blocked || d.on.rowErr == nil || d.on.rowErr.Cause != ForeignKeyViolation
			suspects = append(suspects, c)
		}
	}
	return suspects
}

// writeCycles writes the cycles that the database accepts. The rows of any other are tried singly, which tells the one at fault.
func writeCycles(ctx context.Context, s Session, cycles []component) error {
	if len(cycles) == 0 {
		return nil
	}
	rows := slices.Concat(byShape(slices.Concat(cycles...))...)
	err := s.AttemptCycle(ctx, rowSetsOf(rows))
	if _, refused := errors.AsType[*RowError](err); !refused {
		return err
	}
	if len(cycles) == 1 {
		return writeOrSplit(ctx, s, rows)
	}
	for part := range slices.Chunk(cycles, (len(cycles)+fanOut-1)/fanOut) {
		if err := writeCycles(ctx, s, part); err != nil {
			return err
		}
	}
	return nil
}
