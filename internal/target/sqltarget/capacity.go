package sqltarget

import (
	"math"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// Capacity is the set of values that a column type holds.
type Capacity struct {
	Kind  wire.Kind // Int for every integer, and Other for a type that holds only its own values
	Size  int       // the most characters, bytes, digits before the point, or bits of an integer's magnitude or of a float
	Scale int       // the decimals of a number, or of a second

	Unsigned bool
	Fixed    bool // pads its values
	InBytes  bool // a text whose Size counts bytes, of which a character may take four
}

// asDecimal returns the least decimal that holds an integer.
func (c Capacity) asDecimal() Capacity {
	if c.Kind != wire.Int {
		return c
	}
	return Capacity{Kind: wire.Decimal, Size: int(float64(c.Size)*math.Log10(2)) + 1, Unsigned: c.Unsigned}
}

func (c Capacity) isExactNumber() bool { return c.Kind == wire.Int || c.Kind == wire.Decimal }

// holds reports whether c holds every value of a type of its kind. A decimal is of an integer's kind here.
func (c Capacity) holds(other Capacity) bool {
	if c.Kind == wire.Decimal {
		other = other.asDecimal()
	}
	size := c.Size
	if c.InBytes && !other.InBytes {
		size /= 4
	}
	switch {
	case c.Kind != other.Kind, c.Kind == wire.Other, c.Unsigned && !other.Unsigned, c.Fixed && !other.Fixed:
		return false
	case c.Fixed && c.Kind == wire.Bytes:
		return size == other.Size
	}
	return size >= other.Size && c.Scale >= other.Scale
}

// converts reports whether the database turns every value of another kind into c without loss.
func (c Capacity) converts(other Capacity) bool {
	switch {
	case c.Kind == wire.Timestamp:
		return other.Kind == wire.Date
	case c.Kind == wire.Float:
		return other.Kind == wire.Int && (other.Size <= 24 || other.Size <= 53 && c.Size == 64)
	case c.Kind != wire.Text:
		return false
	case other.isExactNumber():
		const signAndPoint = 3 // and a zero before the point
		number := other.asDecimal()
		return c.Size == Unlimited || c.Size-signAndPoint-number.Scale >= number.Size
	case other.Kind == wire.UUID:
		return c.Size >= len("00000000-0000-0000-0000-000000000000")
	}
	return other.Kind == wire.JSON && c.Size == Unlimited
}

// Widen judges the change of a column from the type that it has to the one that a new table would get. If it widens,
// the result holds the values of both. That is the wanted type itself, unless it is narrower in some respect.
func Widen(have, want Capacity) (target.Fit, Capacity) {
	switch {
	case have.holds(want):
		return target.Fits, have
	case want.holds(have), want.converts(have):
		return target.Widens, want
	case have.Kind != want.Kind && have.isExactNumber() && want.isExactNumber():
		have, want = have.asDecimal(), want.asDecimal()
	case have.Kind != want.Kind, have.Kind == wire.Other:
		return target.Lossy, want
	}
	return target.Widens, Capacity{Kind: have.Kind, Size: max(have.Size, want.Size), Scale: max(have.Scale, want.Scale)}
}
