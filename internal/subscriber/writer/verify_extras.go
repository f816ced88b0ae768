package writer

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
)

// findExtras scans the target's keys for rows that no record produces. It skips tables whose rules keep such rows on purpose.
func (v *verifier) findExtras(ctx context.Context) error {
	if err := v.findParkedRemovals(ctx); err != nil {
		return err
	}
	for _, t := range slices.SortedFunc(maps.Values(v.plan.tables), byName) {
		if v.keepsOldRows(t) {
			v.Unsearched = append(v.Unsearched, t.Name)
			continue
		}
		if err := v.scanTable(ctx, t); err != nil {
			return err
		}
	}
	return v.removeExtras(ctx)
}

func byName(a, b *table) int { return cmp.Compare(a.Name, b.Name) }

func (v *verifier) scanTable(ctx context.Context, t *table) error {
	keyed := t.Table
	keyed.Key = t.key
	from := ""
	for {
		keys, next, err := v.reader.target.Keys(ctx, keyed, from, verifyPage)
		if err != nil {
			return err
		}
		if err := v.checkKeys(ctx, t, keys); err != nil {
			return err
		}
		if next == "" {
			return nil
		}
		from = next
	}
}

// findParkedRemovals reports the removed records whose rows the target refuses to delete. The comparison
// with the hub cannot find them, because the hub no longer has them.
func (v *verifier) findParkedRemovals(ctx context.Context) error {
	if v.Repair {
		if _, _, err := v.engine.RetryAll(ctx); err != nil {
			return err
		}
	}
	var removals []*record
	for p, err := range v.reader.Parked(ctx) {
		if err != nil {
			return err
		}
		if p.Removal {
			removals = append(removals, &record{entity: p.Entity, key: p.Key, keyText: p.Key.String(), refusal: &p.Refusal})
		}
		if len(removals) < verifyPage {
			continue
		}
		if err := v.reportRemovals(ctx, removals); err != nil {
			return err
		}
		removals = nil
	}
	return v.reportRemovals(ctx, removals)
}

// reportRemovals reports those of the removals that are still parked.
func (v *verifier) reportRemovals(ctx context.Context, removals []*record) error {
	if err := v.reader.inspect(ctx, func(_ State, tx target.Tx) error { return readRecordStates(ctx, tx, removals) }); err != nil {
		return err
	}
	for _, rec := range removals {
		if rec.stored.removed && rec.stored.parkedIn != notParked {
			v.addOwnedRowsToSeen(rec)
			v.add(Difference{Fault: Refused, Table: rec.refusal.Table, Key: rec.key})
		}
	}
	return nil
}

// keepsOldRows reports whether a table rightly has rows without a current record: events, or soft and ignored deletes.
func (v *verifier) keepsOldRows(t *table) bool {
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

// checkKeys reports the rows among these that no record produces. A row may be newer than the verifier's cursor, or
// about to be removed, so it counts only if it still exists without a record after the subscriber has caught up.
func (v *verifier) checkKeys(ctx context.Context, t *table, keys []wire.Key) error {
	explained := func(key wire.Key) bool {
		return len(key) != len(t.key) || v.seen.has(t.id, key) || v.seen.has(t.id, t.normalKey(key))
	}
	keys = slices.DeleteFunc(keys, explained)
	if len(keys) == 0 {
		return v.seen.err
	}
	keys, err := v.withoutSiblings(ctx, t, keys)
	if err != nil || len(keys) == 0 {
		return err
	}
	if err := v.catchUp(ctx); err != nil {
		return err
	}
	var found []Difference
	err = v.reader.inspect(ctx, func(s State, tx target.Tx) (err error) {
		found, err = v.classifyExisting(ctx, tx, t, slices.Contains(s.Shared, t.id), keys)
		return err
	})
	if err != nil {
		return err
	}
	if err := v.catchUp(ctx); err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(d Difference) bool { return explained(d.Key) })
	if v.DeleteForeign {
		if err := v.deleteForeign(ctx, t, found); err != nil {
			return err
		}
	}
	stalled := slices.ContainsFunc(slices.Collect(maps.Keys(t.shares)), v.isStalled)
	for _, d := range found {
		if d.Fault == Extra && v.Repair && !stalled {
			v.extras[t] = append(v.extras[t], d.Key)
			v.extraCount++
		} else {
			v.add(d)
		}
	}
	if v.extraCount >= maxCandidates {
		return v.removeExtras(ctx)
	}
	return nil
}

// classifyExisting returns those of the rows that exist: as Extra if the ledger has an owner for them, and otherwise as Foreign.
func (v *verifier) classifyExisting(ctx context.Context, tx target.Tx, t *table, shared bool, keys []wire.Key) ([]Difference, error) {
	texts := make([]string, len(keys))
	for i, key := range keys {
		texts[i] = t.normalKey(key).String()
	}
	namespace := ownerNamespace(t.id)
	if !shared {
		namespace = recordNamespace(slices.Collect(maps.Keys(t.shares))[0])
	}
	entries, err := tx.LedgerEntries(ctx, namespace, texts)
	if err != nil {
		return nil, err
	}
	probe := t.deletion(keys)
	probe.Action = target.Upsert
	rows, err := tx.Compare(ctx, probe)
	var found []Difference
	for i, row := range rows {
		d := Difference{Fault: Foreign, Table: t.Name, Key: keys[i]}
		owned := entries[i] != nil
		if !shared {
			state, _ := decodeRecordState(entries[i])
			owned = slices.Contains(state.ownedRows, rowRef{table: t.id})
		}
		if owned {
			d.Fault = Extra
		}
		if row.Key != nil {
			found = append(found, d)
		}
	}
	return found, err
}

// deleteForeign checks the foreign rows once more, deletes those that are still foreign, and updates found.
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
	err := v.engine.inspect(ctx, func(s State, tx target.Tx) error {
		now, err := v.classifyExisting(ctx, tx, t, slices.Contains(s.Shared, t.id), keys)
		if err != nil {
			return err
		}
		var toDelete []wire.Key
		for _, d := range now {
			if d.Fault == Foreign {
				toDelete = append(toDelete, d.Key)
			}
		}
		if _, err := tx.Write(ctx, []target.Write{t.deletion(toDelete)}); err != nil {
			return err
		}
		return commit(ctx, tx, nil, s)
	})
	if err != nil {
		return err
	}
	remaining, err := v.readBack(ctx, []target.Write{t.deletion(keys)})
	if err != nil {
		return err
	}
	gone := map[string]bool{}
	for i, row := range remaining[0] {
		gone[keys[i].String()] = row.Key == nil
	}
	for i, d := range found {
		found[i].Mended = gone[d.Key.String()]
	}
	return nil
}

// withoutSiblings drops the keys of the rows that another subscriber owns.
func (v *verifier) withoutSiblings(ctx context.Context, t *table, keys []wire.Key) ([]wire.Key, error) {
	e := v.reader
	s, err := e.State(ctx)
	if err != nil {
		return nil, err
	}
	all, _, err := e.readWriters(ctx)
	if err != nil {
		return nil, err
	}
	name := func(key wire.Key) rowRef { return rowRef{table: t.id, key: t.normalKey(key).String()} }
	rows := map[rowRef]*record{}
	for _, key := range keys {
		rows[name(key)] = nil
	}
	me := e.asWriter(v.plan, s)
	for _, sibling := range siblingsOf(me, all) {
		shares, err := e.sharesOf(ctx, me, sibling, rows)
		for errors.Is(err, target.ErrStale) {
			shares, err = e.sharesOf(ctx, me, sibling, rows)
		}
		if err != nil {
			return nil, err
		}
		if len(shares) > 0 && !e.isRemoved(ctx, sibling) {
			keys = slices.DeleteFunc(keys, func(key wire.Key) bool { return len(shares[name(key)]) > 0 })
		}
	}
	return keys, nil
}
