package writer

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
)

// findExtras goes through the target's own keys for rows that no record produces. Tables whose rules
// keep such rows on purpose are passed over.
func (v *verifier) findExtras(ctx context.Context) error {
	if err := v.findParkedRemovals(ctx); err != nil {
		return err
	}
	for _, t := range slices.SortedFunc(maps.Values(v.plan.tables), func(a, b *table) int { return cmp.Compare(a.Name, b.Name) }) {
		if v.keepsUnexplained(t) {
			continue
		}
		keyed := t.Table
		keyed.Key = t.key
		for from, more := "", true; more; more = from != "" {
			keys, next, err := v.engine.target.Keys(ctx, keyed, from, verifyPage)
			if err == nil {
				err = v.judge(ctx, t, keys)
			}
			if from = next; err != nil {
				return err
			}
		}
	}
	if v.Repair && v.Found[Extra] > 0 {
		return v.engine.inTurn(ctx, func(s State) error { return v.engine.Reload(ctx, s) })
	}
	return nil
}

// findParkedRemovals reports the records whose rows the target will not let go, which no load mentions.
func (v *verifier) findParkedRemovals(ctx context.Context) error {
	if v.Repair {
		if _, _, err := v.engine.RetryAll(ctx); err != nil {
			return err
		}
	}
	var removals []*item
	for p, err := range v.engine.Parked(ctx) {
		if err != nil {
			return err
		}
		if p.Removal {
			removals = append(removals, &item{entity: p.Entity, key: p.Key, name: p.Key.String(), refusal: &p.Refusal})
		}
	}
	for page := range slices.Chunk(removals, verifyPage) {
		if err := v.engine.inspect(ctx, func(_ State, tx target.Tx) error { return readMarks(ctx, tx, page) }); err != nil {
			return err
		}
		for _, it := range page {
			if it.old.removed && it.old.parkedIn != notParked {
				v.excuse(it)
				v.add(Difference{Fault: Refused, Table: it.refusal.Table, Key: it.key})
			}
		}
	}
	return nil
}

func (v *verifier) keepsUnexplained(t *table) bool {
	for entity, s := range t.shares {
		if v.plan.events[entity] || s.rule.Def.Delete == config.DeleteSoft || s.rule.Def.Delete == config.DeleteIgnore {
			return true
		}
	}
	return false
}

// deletion returns the write that would delete rows of the table.
func (t *table) deletion(keys []wire.Key) target.Write {
	r := t.shares[slices.Min(slices.Collect(maps.Keys(t.shares)))].rule
	w := target.Write{Table: t.Table, Action: target.Delete, Columns: r.Columns[:r.KeyLen], KeyLen: r.KeyLen}
	for _, key := range keys {
		w.Rows = append(w.Rows, valuesOf(key))
	}
	return w
}

// judge reports the keys that no record has produced. A row may be newer than the cursor, or about
// to be removed, so it counts only if it is still there and unexplained once the subscriber has caught up.
func (v *verifier) judge(ctx context.Context, t *table, keys []wire.Key) error {
	explained := func(key wire.Key) bool {
		return len(key) != len(t.key) || v.seen.has(t.id, key) || v.seen.has(t.id, t.rowKey(key))
	}
	keys = slices.DeleteFunc(keys, explained)
	if len(keys) == 0 {
		return nil
	}
	keys, err := v.withoutSiblings(ctx, t, keys)
	if err != nil || len(keys) == 0 {
		return err
	}
	if err := v.catchUp(ctx); err != nil {
		return err
	}
	var found []Difference
	err = v.engine.inspect(ctx, func(s State, tx target.Tx) (err error) {
		found, err = v.stillThere(ctx, tx, t, slices.Contains(s.Shared, t.id), keys)
		return err
	})
	if err == nil {
		err = v.catchUp(ctx)
	}
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(d Difference) bool { return explained(d.Key) })
	if v.DeleteForeign {
		if err := v.deleteForeign(ctx, t, found); err != nil {
			return err
		}
	}
	for _, d := range found {
		d.Mended = d.Mended || d.Fault == Extra && v.Repair
		v.add(d)
	}
	return nil
}

// stillThere returns the rows that exist, as extra if the ledger has an owner for them, or else foreign.
func (v *verifier) stillThere(ctx context.Context, tx target.Tx, t *table, shared bool, keys []wire.Key) ([]Difference, error) {
	texts := make([]string, len(keys))
	for i, key := range keys {
		texts[i] = t.rowKey(key).String()
	}
	book := ownerBook(t.id)
	if !shared {
		book = markBook(slices.Collect(maps.Keys(t.shares))[0])
	}
	notes, err := tx.Notes(ctx, book, texts)
	if err != nil {
		return nil, err
	}
	probe := t.deletion(keys)
	probe.Action = target.Upsert
	rows, err := tx.Compare(ctx, probe)
	var found []Difference
	for i, row := range rows {
		d := Difference{Fault: Foreign, Table: t.Name, Key: keys[i]}
		if m, _ := decodeMark(notes[i]); shared && notes[i] != nil || !shared && slices.Contains(m.outputs, output{table: t.id}) {
			d.Fault = Extra
		}
		if row.Key != nil {
			found = append(found, d)
		}
	}
	return found, err
}

// deleteForeign deletes the rows that are foreign even now, and marks them as mended.
func (v *verifier) deleteForeign(ctx context.Context, t *table, found []Difference) error {
	var keys []wire.Key
	for _, d := range found {
		if d.Fault == Foreign {
			keys = append(keys, d.Key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	kept := map[string]bool{}
	err := v.engine.inspect(ctx, func(s State, tx target.Tx) error {
		now, err := v.stillThere(ctx, tx, t, slices.Contains(s.Shared, t.id), keys)
		if err != nil {
			return err
		}
		var doomed []wire.Key
		for _, d := range now {
			if kept[d.Key.String()] = d.Fault != Foreign; d.Fault == Foreign {
				doomed = append(doomed, d.Key)
			}
		}
		refusals, err := tx.Write(ctx, []target.Write{t.deletion(doomed)})
		if err != nil {
			return err
		}
		for _, r := range refusals {
			kept[doomed[r.Row].String()] = true
		}
		return commit(ctx, tx, nil, s)
	})
	for i, d := range found {
		found[i].Mended = d.Fault == Foreign && !kept[d.Key.String()]
	}
	return err
}
