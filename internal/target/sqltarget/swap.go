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

// swapPasses bounds the search for the rows that can swap. Each pass drops those that failed, and
// with them one more link of each chain that ends at a row outside the call.
const swapPasses = 8

// swap writes rows that want each other's unique values. It moves them to spare values first, and
// keeps the result only if every row then got its real ones, so no spare value is ever committed.
func swap(ctx context.Context, s Session, stuck []*change) error {
	rows := filter(stuck, func(c *change) bool {
		return c.fault.Cause == Duplicate && slices.ContainsFunc(c.shape.Columns[c.shape.KeyLen:], (*Column).distinct)
	})
	for pass := 0; pass < swapPasses && len(rows) > 1; pass++ {
		if err := s.Exec(ctx, "SAVEPOINT tidings_swap"); err != nil {
			return err
		}
		trial := make([]*change, len(rows))
		for i, c := range rows {
			trial[i] = &change{shape: c.shape, values: c.values}
		}
		if err := vacate(ctx, s, rows); err != nil {
			return err
		}
		if err := sift(ctx, s, trial); err != nil {
			return err
		}
		var written []*change
		for i, c := range rows {
			if trial[i].fault == nil {
				written = append(written, c)
			}
		}
		if len(written) == len(rows) {
			for _, c := range rows {
				c.fault, c.settled = nil, true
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

func (c *Column) distinct() bool { return c.Distinct }

// vacate moves the rows' unique columns to spare values, as far as the constraints allow.
func vacate(ctx context.Context, s Session, rows []*change) error {
	for done := 0; done < len(rows); {
		shape := rows[done].shape
		group := filter(rows, func(c *change) bool { return c.shape == shape })
		for _, column := range shape.Columns[shape.KeyLen:] {
			if !column.Distinct {
				continue
			}
			move := &Shape{shape.Table, target.Update, append(shape.Columns[:shape.KeyLen:shape.KeyLen], column), shape.KeyLen}
			left := group
			for _, spare := range spares(shape.Table, column) {
				moves := make([]*change, len(left))
				for i, c := range left {
					moves[i] = &change{shape: move, values: append(c.values[:shape.KeyLen:shape.KeyLen], spare(done+i))}
				}
				if err := sift(ctx, s, moves); err != nil {
					return err
				}
				left = filter(moves, func(c *change) bool { return c.fault != nil })
			}
		}
		done += len(group)
	}
	return nil
}

// spares returns ways to make the nth value that no row is likely to hold, the best first.
func spares(t *Table, c *Column) (ways []func(n int) wire.Value) {
	add := func(way func(n int) string) {
		ways = append(ways, func(n int) wire.Value { return wire.Value{Text: way(n), Valid: true} })
	}
	refers := slices.ContainsFunc(t.Foreign, func(f ForeignKey) bool { return slices.Contains(f.From, c.Name) })
	switch {
	case refers:
	case c.Kind == wire.Text, c.Kind == wire.Bytes, c.Kind == wire.UUID:
		add(c.random)
		add(c.random)
	case c.Kind == wire.Int, c.Kind == wire.BigInt, c.Kind == wire.Decimal, c.Kind == wire.Float:
		if !c.Unsigned {
			add(func(n int) string { return strconv.Itoa(n - c.high()) })
		}
		if !c.Counter {
			add(func(n int) string { return strconv.Itoa(c.high() - n) })
		}
	case c.Kind == wire.Date:
		add(func(n int) string { return time.Date(1000, 1, 1+n, 0, 0, 0, 0, time.UTC).Format(time.DateOnly) })
	case c.Kind == wire.Timestamp, c.Kind == wire.Instant:
		add(func(n int) string { return time.Unix(int64(1+n), 0).UTC().Format(wireLayouts[c.Kind]) })
	case c.Kind == wire.Time:
		add(func(n int) string { return time.Unix(int64(1+n), 0).UTC().Format(time.TimeOnly) })
	}
	// A NULL would cascade into the rows that refer to the column, and they would not come back.
	if c.Nullable && !c.Referenced {
		ways = append(ways, func(int) wire.Value { return wire.Value{} })
	}
	return ways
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

// high returns a large whole number that the column holds.
func (c *Column) high() int {
	switch {
	case c.Digits > 0:
		return int(math.Pow10(min(max(c.Digits-c.Scale, 0), 9))) - 1
	case c.Kind == wire.Int || c.Kind == wire.BigInt:
		return 1<<(min(c.Bits, 32)-1) - 1
	}
	return 1 << 24
}
