package writer

import (
	"context"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// ambiguousPart is a key column in which different texts mean the same value to the table, such as
// 1.0 and 1.00, or a UUID in upper and lower case.
type ambiguousPart struct {
	index  int
	column wire.Column // the table's
}

// findAmbiguousParts adds those of a rule's key. Two records can then map to one row, so the table counts as shared.
func (t *table) findAmbiguousParts(r *rule.Rule) {
	for i, given := range r.Columns[:r.KeyLen] {
		at := slices.IndexFunc(t.Columns, func(c wire.Column) bool { return c.Name == given.Name })
		known := slices.ContainsFunc(t.ambiguous, func(p ambiguousPart) bool { return p.index == i })
		if at >= 0 && !known && sqltarget.MayMergeKeys(given, t.Columns[at]) {
			t.ambiguous = append(t.ambiguous, ambiguousPart{index: i, column: t.Columns[at]})
			t.shared = true
		}
	}
}

// normalKey returns the canonical form of a row's key, which the ledger uses. Types that only the target
// can parse are left to normalizeAtTarget.
func (t *table) normalKey(key wire.Key) wire.Key {
	if len(t.ambiguous) > 0 {
		key = slices.Clone(key)
	}
	for _, part := range t.ambiguous {
		key[part.index] = sqltarget.CanonicalKey(part.column, key[part.index])
	}
	return key
}

// readStored reads the records' stored states, and normalizes the key of each row that they own or produce.
func (p *plan) readStored(ctx context.Context, tx target.Tx, list []*record) error {
	if err := readRecordStates(ctx, tx, list); err != nil {
		return err
	}
	return p.normalizeRowKeys(ctx, tx, list)
}

func (p *plan) normalizeRowKeys(ctx context.Context, tx target.Tx, list []*record) error {
	for _, t := range p.tables {
		if len(t.ambiguous) == 0 {
			continue
		}
		if err := t.normalizeKeys(ctx, tx, list); err != nil {
			return err
		}
	}
	return nil
}

// normalizeKeys normalizes stored keys as well as new ones, since they may predate a change of the column's type.
func (t *table) normalizeKeys(ctx context.Context, tx target.Tx, list []*record) error {
	type use struct {
		record *record
		ref    *rowRef
	}
	var uses []use
	for _, rec := range list {
		for i := range rec.stored.ownedRows {
			uses = append(uses, use{record: rec, ref: &rec.stored.ownedRows[i]})
		}
		for i := range rec.rows {
			uses = append(uses, use{record: rec, ref: &rec.rows[i].ref})
		}
	}
	uses = slices.DeleteFunc(uses, func(u use) bool { return u.ref.table != t.id })
	keys := make([]wire.Key, len(uses))
	for i, u := range uses {
		key, err := wire.ParseKey(u.record.rowKeyText(*u.ref))
		if err != nil || len(key) != len(t.key) {
			return errDamaged
		}
		keys[i] = t.normalKey(key)
	}
	if err := t.normalizeAtTarget(ctx, tx, keys); err != nil {
		return err
	}
	for i, u := range uses {
		u.record.rekeyed = true
		u.ref.key = keys[i].String()
		if u.ref.key == u.record.keyText {
			u.ref.key = ""
		}
	}
	return nil
}

// normalizeAtTarget has the target normalize the key parts whose types only it can parse.
func (t *table) normalizeAtTarget(ctx context.Context, tx target.Tx, keys []wire.Key) error {
	speller, ok := tx.(target.KeyNormalizer)
	if !ok || len(keys) == 0 {
		return nil
	}
	for _, part := range t.ambiguous {
		texts := make([]string, len(keys))
		for i, key := range keys {
			texts[i] = key[part.index]
		}
		if err := speller.Normalize(ctx, part.column, texts); err != nil {
			return err
		}
		for i, key := range keys {
			key[part.index] = texts[i]
		}
	}
	return nil
}
