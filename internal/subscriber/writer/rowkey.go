package writer

import (
	"context"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// loosePart is a part of a table's key that a rule can spell in several ways which the table takes for
// one, such as 1.0 and 1.00, or a UUID in either case.
type loosePart struct {
	place  int
	column wire.Column // the table's
}

// noteLooseParts finds those of a rule's key. Two records can then mean one row, so the table needs owners.
func (t *table) noteLooseParts(r *rule.Rule) {
	for i, given := range r.Columns[:r.KeyLen] {
		at := slices.IndexFunc(t.Columns, func(c wire.Column) bool { return c.Name == given.Name })
		known := slices.ContainsFunc(t.loose, func(p loosePart) bool { return p.place == i })
		if at >= 0 && !known && sqltarget.Respells(given, t.Columns[at]) {
			t.loose, t.shared = append(t.loose, loosePart{place: i, column: t.Columns[at]}), true
		}
	}
}

// rowKey returns the one spelling under which the ledger knows a row, but for the types that only the target can read.
func (t *table) rowKey(key wire.Key) wire.Key {
	if len(t.loose) > 0 {
		key = slices.Clone(key)
	}
	for _, part := range t.loose {
		key[part.place] = sqltarget.PlainKey(part.column, key[part.place])
	}
	return key
}

// recall reads the items' marks, and gives each row that they own or produce its one spelling.
func (p *plan) recall(ctx context.Context, tx target.Tx, list []*item) error {
	if err := readMarks(ctx, tx, list); err != nil {
		return err
	}
	for _, t := range p.tables {
		if len(t.loose) == 0 {
			continue
		}
		if err := t.respell(ctx, tx, list); err != nil {
			return err
		}
	}
	return nil
}

// respell covers the marks too, which may be from before the key's column had its type.
func (t *table) respell(ctx context.Context, tx target.Tx, list []*item) error {
	type use struct {
		item   *item
		output *output
	}
	var uses []use
	for _, it := range list {
		for i := range it.old.outputs {
			uses = append(uses, use{it, &it.old.outputs[i]})
		}
		for i := range it.rows {
			uses = append(uses, use{it, &it.rows[i].output})
		}
	}
	uses = slices.DeleteFunc(uses, func(u use) bool { return u.output.table != t.id })
	keys := make([]wire.Key, len(uses))
	for i, u := range uses {
		key, err := wire.ParseKey(u.item.rowName(*u.output))
		if err != nil || len(key) != len(t.key) {
			return errDamaged
		}
		keys[i] = t.rowKey(key)
	}
	if err := t.askSpelling(ctx, tx, keys); err != nil {
		return err
	}
	for i, u := range uses {
		u.output.key = keys[i].String()
		if u.output.key == u.item.name {
			u.output.key = ""
		}
	}
	return nil
}

func (t *table) askSpelling(ctx context.Context, tx target.Tx, keys []wire.Key) error {
	speller, able := tx.(target.Speller)
	if !able || len(keys) == 0 {
		return nil
	}
	for _, part := range t.loose {
		texts := make([]string, len(keys))
		for i, key := range keys {
			texts[i] = key[part.place]
		}
		if err := speller.Spell(ctx, part.column, texts); err != nil {
			return err
		}
		for i, key := range keys {
			key[part.place] = texts[i]
		}
	}
	return nil
}
