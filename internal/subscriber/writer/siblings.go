package writer

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// siblingShare is another subscriber's part in a row.
type siblingShare struct {
	item    *item    // its record, with that subscriber's mark as the old one
	columns []string // without the key
	sameHub bool
	current bool // of its latest load from the same hub, so the versions compare
}

// siblingShares holds them by row. Each output spells its key out.
type siblingShares map[output][]siblingShare

func (it *item) named(o output) output { return output{table: o.table, key: it.rowName(o)} }

// meetSiblings finds what other subscribers hold of the step's rows. None of them writes until release is called.
//
// Versions order the writes of one hub's subscribers. Those of two hubs must produce different keys, and
// meet only in a load, when one of them may have inherited a ledger that lists the other's rows.
func (w *work) meetSiblings(ctx context.Context) (release func(), err error) {
	release = func() {}
	if len(w.items.list) == 0 && !w.state.Unclaimed {
		return release, nil
	}
	e := w.engine
	me := e.asWriter(w.plan, w.state)
	siblings, err := e.register(ctx, me)
	if err != nil {
		return nil, err
	}
	siblings = slices.DeleteFunc(siblings, func(s writer) bool { return s.Epoch != me.Epoch && (s.Subscriber != me.Subscriber || !w.reloading) })
	if len(siblings) == 0 || len(w.items.list) == 0 {
		return release, nil
	}
	release, err = e.takeTurn(ctx, me.Ledger)
	if err != nil {
		return nil, err
	}
	rows, err := w.touchedRows(ctx)
	if err == nil {
		w.siblings, err = e.readShares(ctx, me, siblings, rows)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// touchedRows returns the rows that the step may write or remove, each with a record that produces it.
func (w *work) touchedRows(ctx context.Context) (map[output]*item, error) {
	tx, err := w.engine.target.Begin(ctx, w.state.ledger, w.state.Step)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback(ctx)
	if err := w.plan.recall(ctx, tx, w.items.list); err != nil {
		return nil, err
	}
	rows := map[output]*item{}
	for _, it := range w.items.list {
		for _, o := range it.old.outputs {
			rows[it.named(o)] = it
		}
		for _, r := range it.rows {
			rows[it.named(r.output)] = it
		}
	}
	return rows, nil
}

// readShares asks each sibling's ledger about the rows. A row's record may be nil.
func (e *Engine) readShares(ctx context.Context, me writer, siblings []writer, rows map[output]*item) (siblingShares, error) {
	all := siblingShares{}
	for _, sibling := range siblings {
		found, err := e.sharesOf(ctx, me, sibling, rows)
		for errors.Is(err, target.ErrStale) {
			found, err = e.sharesOf(ctx, me, sibling, rows)
		}
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			continue
		}
		retired, err := e.retire(ctx, sibling)
		if err != nil {
			return nil, err
		}
		if retired {
			continue
		}
		for row, shares := range found {
			all[row] = append(all[row], shares...)
		}
	}
	return all, nil
}

func (e *Engine) sharesOf(ctx context.Context, me, sibling writer, rows map[output]*item) (siblingShares, error) {
	s, err := e.readState(ctx, sibling.Ledger)
	if err != nil || s.Step == 0 {
		return nil, err
	}
	tx, err := e.target.Begin(ctx, s.ledger, s.Step)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback(ctx)
	found, sameHub := siblingShares{}, sibling.Epoch == me.Epoch
	for _, id := range me.commonTables(sibling) {
		columns := sibling.Tables[id].Columns
		records, err := possibleOwners(ctx, tx, id, slices.Contains(s.Shared, id), slices.Collect(maps.Keys(columns)), rows)
		if err != nil {
			return nil, err
		}
		if err := readMarks(ctx, tx, records); err != nil {
			return nil, err
		}
		for _, it := range records {
			current := sameHub && s.epoch() == me.Epoch && it.old.generation == s.Generation
			for _, o := range it.old.outputs {
				if _, wanted := rows[it.named(o)]; wanted && o.table == id && !it.old.removed {
					found[it.named(o)] = append(found[it.named(o)], siblingShare{item: it, columns: columns[it.entity], sameHub: sameHub, current: current})
				}
			}
		}
	}
	return found, nil
}

// possibleOwners returns the records that may own a table's rows in the ledger of tx.
func possibleOwners(ctx context.Context, tx target.Tx, table uint32, shared bool, entities []string, rows map[output]*item) ([]*item, error) {
	var keys []string
	records := map[[2]string]*item{}
	add := func(entity, name string) {
		if slices.Contains(entities, entity) {
			records[[2]string{entity, name}] = &item{entity: entity, name: name}
		}
	}
	for row, it := range rows {
		if row.table != table {
			continue
		}
		keys = append(keys, row.key)
		if it != nil {
			add(it.entity, it.name)
		}
		for _, entity := range entities {
			add(entity, row.key)
		}
	}
	if !shared || len(keys) == 0 {
		return slices.Collect(maps.Values(records)), nil
	}
	notes, err := tx.Notes(ctx, ownerBook(table), keys)
	if err != nil {
		return nil, err
	}
	for _, note := range notes {
		var owners []owner
		if note != nil && json.Unmarshal(note, &owners) != nil {
			return nil, errDamaged
		}
		for _, o := range owners {
			add(o.Entity, o.Key)
		}
	}
	return slices.Collect(maps.Values(records)), nil
}

// keeping returns the shares that keep a row which an item releases. A share in an earlier state of the
// same record does not if its subscriber gets this version too, and so will write the row again.
func (w *work) keeping(it *item, o output) []siblingShare {
	return slices.DeleteFunc(slices.Clone(w.siblings[it.named(o)]), func(s siblingShare) bool {
		if !s.sameHub {
			return it.old.generation > w.state.Inherited || it.old.generation == w.state.Generation
		}
		sameRecord := s.item.entity == it.entity && s.item.name == it.name
		resent := it.new.removed || s.item.old.scope == it.new.scope
		return sameRecord && s.current && resent && s.item.old.version < it.new.version
	})
}

// ahead returns the shares of siblings that have written a later version into an item's row.
func (w *work) ahead(it *item, o output) []siblingShare {
	if len(w.siblings) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(w.siblings[it.named(o)]), func(s siblingShare) bool {
		return !s.current || s.item.entity != it.entity || s.item.old.version <= it.new.version || s.item.old.parkedIn != notParked
	})
}

func anyWrites(shares []siblingShare, c wire.Column) bool {
	return slices.ContainsFunc(shares, func(s siblingShare) bool { return slices.Contains(s.columns, c.Name) })
}

// upsert adds an item's row, without the columns in which a sibling is ahead.
func (w *work) upsert(ws *writes, it *item, r row) {
	ahead, keyLen := w.ahead(it, r.output), r.rule.KeyLen
	if len(ahead) == 0 {
		ws.add(r.rule, target.Upsert, r.rule.Columns, r.values, origin{it, r.output})
		return
	}
	columns, values := slices.Clone(r.rule.Columns[:keyLen]), slices.Clone(r.values[:keyLen])
	for i, c := range r.rule.Columns {
		if i >= keyLen && !anyWrites(ahead, c) {
			columns, values = append(columns, c), append(values, r.values[i])
		}
	}
	if len(columns) > keyLen {
		ws.add(r.rule, target.Update, columns, values, origin{it, r.output})
	}
}

// withoutSiblings drops the keys of the rows that another subscriber holds.
func (v *verifier) withoutSiblings(ctx context.Context, t *table, keys []wire.Key) ([]wire.Key, error) {
	e := v.engine
	s, err := e.State(ctx)
	if err != nil {
		return nil, err
	}
	all, _, err := e.readWriters(ctx)
	if err != nil {
		return nil, err
	}
	name := func(key wire.Key) output { return output{table: t.id, key: t.rowKey(key).String()} }
	rows := map[output]*item{}
	for _, key := range keys {
		rows[name(key)] = nil
	}
	me := e.asWriter(v.plan, s)
	shares, err := e.readShares(ctx, me, siblingsOf(me, all), rows)
	return slices.DeleteFunc(keys, func(key wire.Key) bool { return len(shares[name(key)]) > 0 }), err
}
