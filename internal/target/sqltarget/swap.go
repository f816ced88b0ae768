package sqltarget

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// swapPasses bounds the search for the rows that can swap. Each pass drops the rows that failed, which makes
// the rows that wanted their values fail in the next pass.
const swapPasses = 8

// swapUniqueValues writes rows that exchange unique values. It moves them to temporary values first, and keeps the
// result only if every row then got its real values, so no temporary value is ever committed.
func swapUniqueValues(ctx context.Context, s Session, conflicting []*change) error {
	rows := filter(conflicting, func(c *change) bool {
		// A predicted duplicate wants a value that its holder keeps.
		return c.rowErr.Cause == UniqueViolation && !c.predicted &&
			slices.ContainsFunc(c.shape.Columns[c.shape.KeyLen:], (*Column).inUniqueIndex)
	})
	for pass := 0; pass < swapPasses && len(rows) > 1; pass++ {
		if err := s.Exec(ctx, "SAVEPOINT tidings_swap"); err != nil {
			return err
		}
		trial := make([]*change, len(rows))
		for i, c := range rows {
			trial[i] = &change{shape: c.shape, values: c.values}
		}
		if err := moveToTemporaryValues(ctx, s, rows); err != nil {
			return err
		}
		if err := writeOrSplit(ctx, s, trial); err != nil {
			return err
		}
		var written []*change
		for i, c := range rows {
			if trial[i].rowErr == nil {
				written = append(written, c)
			}
		}
		if len(written) == len(rows) {
			for _, c := range rows {
				c.markWritten()
			}
			return s.Exec(ctx, "RELEASE SAVEPOINT tidings_swap")
		}
		for _, undo := range []string{"ROLLBACK TO SAVEPOINT tidings_swap", "RELEASE SAVEPOINT tidings_swap"} {
			if err := s.Exec(ctx, undo); err != nil {
				return err
			}
		}
		rows = written
	}
	return nil
}

func (c *Column) inUniqueIndex() bool { return c.InUniqueIndex }

// moveToTemporaryValues moves the rows' unique columns to temporary values, as far as the constraints allow.
func moveToTemporaryValues(ctx context.Context, s Session, rows []*change) error {
	for done := 0; done < len(rows); {
		shape := rows[done].shape
		group := filter(rows, func(c *change) bool { return c.shape == shape })
		for _, column := range shape.Columns[shape.KeyLen:] {
			if !column.InUniqueIndex {
				continue
			}
			columns := append(slices.Clone(shape.Columns[:shape.KeyLen]), column)
			move := &Shape{Table: shape.Table, Action: target.Update, Columns: columns, KeyLen: shape.KeyLen}
			left := group
			for _, temporary := range temporaryValues(shape.Table, column) {
				moves := make([]*change, len(left))
				for i, c := range left {
					moves[i] = &change{shape: move, values: append(c.values[:shape.KeyLen:shape.KeyLen], temporary(done+i))}
				}
				if err := writeOrSplit(ctx, s, moves); err != nil {
					return err
				}
				left = filter(moves, func(c *change) bool { return c.rowErr != nil })
			}
		}
		done += len(group)
	}
	return nil
}

// temporaryValues returns generators of the values that a unique column may pass through, the best first.
func temporaryValues(t *Table, c *Column) (generators []func(n int) wire.Value) {
	// An invented value would violate a foreign key.
	if !slices.ContainsFunc(t.ForeignKeys, func(f ForeignKey) bool { return slices.Contains(f.From, c.Name) }) {
		generators = UnusedValues(c)
	}
	// A NULL would cascade into the rows that refer to the column, and they would not come back.
	if c.Nullable && !c.Referenced {
		generators = append(generators, func(int) wire.Value { return wire.Value{} })
	}
	return generators
}

// UnusedValues returns generators of values that no row is likely to have, the best first. Each returns the value for the nth row.
func UnusedValues(c *Column) (generators []func(n int) wire.Value) {
	add := func(generate func(n int) string) {
		generators = append(generators, func(n int) wire.Value { return wire.Value{Text: generate(n), Valid: true} })
	}
	switch c.Kind {
	case wire.Text, wire.Bytes, wire.UUID:
		add(c.random)
		add(c.random)
	case wire.Int, wire.BigInt, wire.Decimal, wire.Float:
		if !c.Unsigned {
			add(func(n int) string { return strconv.Itoa(n - c.largeValue()) })
		}
		if !c.AutoIncrement {
			add(func(n int) string { return strconv.Itoa(c.largeValue() - n) })
		}
	case wire.Date:
		add(func(n int) string { return time.Date(1000, 1, 1+n, 0, 0, 0, 0, time.UTC).Format(time.DateOnly) })
	case wire.Timestamp, wire.Instant:
		add(func(n int) string { return time.Unix(int64(1+n), 0).UTC().Format(wireLayouts[c.Kind]) })
	case wire.Time:
		add(func(n int) string { return time.Unix(int64(1+n), 0).UTC().Format(time.TimeOnly) })
	}
	return generators
}

func (c *Column) random(int) string {
	text := rand.Text()[:16]
	if c.Kind == wire.UUID {
		text, _ = uuid(wire.Bytes, text)
		return text
	}
	for _, limit := range []int{c.Chars, c.Bytes} {
		if limit > 0 && limit < len(text) {
			text = text[:limit]
		}
	}
	if c.Kind == wire.Bytes {
		return base64.StdEncoding.EncodeToString([]byte(text))
	}
	return text
}

// largeValue returns a large whole number that the column holds.
func (c *Column) largeValue() int {
	switch {
	case c.Digits > 0:
		return int(math.Pow10(min(max(c.Digits-c.Scale, 0), 9))) - 1
	case c.Kind == wire.Int || c.Kind == wire.BigInt:
		return 1<<(min(c.Bits, 32)-1) - 1
	}
	return 1 << 24
}
