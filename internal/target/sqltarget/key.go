package sqltarget

import (
	"strings"

	"github.com/tidings/tidings/client/wire"
)

// MayMergeKeys reports whether distinct values of the column from can be one key in the column to, as "1" and "01" are in an integer.
func MayMergeKeys(from, to wire.Column) bool {
	switch to.Kind {
	case wire.Int, wire.BigInt, wire.Decimal, wire.Float:
		return from.Kind != wire.Int && from.Kind != wire.BigInt
	case wire.Bool, wire.UUID, wire.Date, wire.Time, wire.Timestamp, wire.Instant:
		return from.Kind != to.Kind && from.Kind != wire.Bytes
	case wire.JSON, wire.Array, wire.Other:
		return from.Type != to.Type && from.Kind != wire.Bytes && (from.Kind != wire.Array || to.Kind != wire.JSON)
	}
	samePadding := from.Type == to.Type && to.Type != "bpchar" // without a length, a value keeps the spaces that it was given
	return padded(to) && !samePadding && from.Kind != wire.Bytes
}

// padded reports whether a column is PostgreSQL's char(n), which ignores the spaces that end a text.
func padded(c wire.Column) bool {
	return c.Kind == wire.Text && (strings.HasPrefix(c.Type, "character(") || c.Type == "bpchar")
}

// CanonicalKey returns one text for all the texts that a column reads as the same value. A text that the column
// cannot parse is returned as it is, and so is one of a type that only the database can parse.
func CanonicalKey(to wire.Column, text string) string {
	switch to.Kind {
	case wire.Int, wire.BigInt, wire.Decimal, wire.Float:
		return Reduced(text)
	case wire.Bool, wire.UUID, wire.Date, wire.Time, wire.Timestamp, wire.Instant:
		c := Column{Column: to, Scale: Unlimited}
		if secondDecimals(text) > 9 { // reading it would round
			return text
		}
		v, _ := c.Convert(&wire.Column{Kind: wire.Text}, wire.Value{Text: text, Valid: true})
		if to.Kind == wire.Time {
			return TrimFraction(v.Text)
		}
		return v.Text
	}
	if padded(to) {
		return strings.TrimRight(text, " ")
	}
	return text
}
