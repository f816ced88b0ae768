package apply

import (
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/rule"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// noteNumerals finds the parts of a rule's key that it can spell in several ways, such as 1.0 and 1.00,
// and that the table compares as numbers. Two records can then mean one row, so the table needs owners.
func (t *table) noteNumerals(r *rule.Rule) {
	for i, part := range r.Columns[:r.KeyLen] {
		numeric := slices.ContainsFunc(t.Columns, func(c wire.Column) bool {
			return c.Name == part.Name && slices.Contains([]wire.Kind{wire.Int, wire.BigInt, wire.Decimal, wire.Float}, c.Kind)
		})
		if numeric && part.Kind != wire.Int && part.Kind != wire.BigInt && !slices.Contains(t.numerals, i) {
			t.numerals, t.shared = append(t.numerals, i), true
		}
	}
}

// rowKey returns the one spelling under which the ledger knows a row.
func (t *table) rowKey(key wire.Key) wire.Key {
	if len(t.numerals) > 0 {
		key = slices.Clone(key)
	}
	for _, i := range t.numerals {
		key[i] = sqltarget.Reduced(key[i])
	}
	return key
}
