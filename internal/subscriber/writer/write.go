package writer

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

// writes gathers rows into bulk writes, and remembers whose each is.
type writes struct {
	list    []target.Write
	origins [][]origin
	index   map[writeKind]int
	joined  map[[2]int][]part // by write and row
	inJoin  map[origin]bool
	reasons map[origin]target.Refusal // why these parts were refused together
}

type writeKind struct {
	rule    *rule.Rule
	action  target.Action
	columns string // unless they are the rule's own
}

type origin struct {
	item   *item
	output output
}

// add returns the places of the write and of the row in it.
func (ws *writes) add(r *rule.Rule, action target.Action, columns []wire.Column, values []wire.Value, from origin) [2]int {
	kind := writeKind{rule: r, action: action}
	if action == target.Update || len(columns) > len(r.Columns) {
		kind.columns = fmt.Sprint(columns)
	}
	i, known := ws.index[kind]
	if !known {
		if i = len(ws.list); ws.index == nil {
			ws.index = map[writeKind]int{}
		}
		ws.index[kind] = i
		ws.list = append(ws.list, target.Write{Table: r.Table, Action: action, Columns: columns, KeyLen: r.KeyLen})
		ws.origins = append(ws.origins, nil)
	}
	ws.list[i].Rows, ws.origins[i] = append(ws.list[i].Rows, values), append(ws.origins[i], from)
	return [2]int{i, len(ws.origins[i]) - 1}
}

// explain gives each row its cause.
func (ws *writes) explain() {
	for i, origins := range ws.origins {
		for _, from := range origins {
			it := from.item
			ws.list[i].Causes = append(ws.list[i].Causes, target.Cause{
				Entity: it.entity, Key: it.key, Scope: it.new.scope, Event: it.event, Expires: it.expires,
				Load: it.new.generation, Version: it.new.version,
			})
		}
	}
}

// write takes the target's rows from what the items produced before to what they produce now, and
// leaves in each item's new mark the rows that it may own.
func (w *work) write(ctx context.Context, tx target.Tx, list []*item) error {
	owners, err := w.readOwners(ctx, tx, list)
	if err != nil {
		return err
	}
	partners, err := w.partners(ctx, tx, owners, list)
	if err == nil && len(partners) > 0 {
		list = slices.Concat(list, partners)
		owners, err = w.readOwners(ctx, tx, list)
	}
	if err != nil {
		return err
	}
	released := w.release(owners, list)
	owners.claim(w.state.Generation, list)

	var ws writes
	for _, from := range released {
		if err := w.remove(&ws, owners, from); err != nil {
			return err
		}
	}
	ws.join(list)
	for _, it := range list {
		for _, r := range it.rows {
			if !ws.inJoin[origin{it, r.output}] || !it.joins(r) {
				w.upsert(&ws, it, r)
			}
			if len(it.rows) == 1 || !slices.Contains(it.new.outputs, r.output) {
				it.new.outputs = append(it.new.outputs, r.output)
			}
		}
	}
	if err := w.send(ctx, tx, &ws, owners); err != nil {
		return err
	}
	for _, it := range partners {
		if err := w.settle(it); err != nil {
			return err
		}
	}
	w.notes, err = owners.appendNotes(w.notes)
	return err
}

// send makes the writes, and tells each item of its refusal. The parts of a joined row that is refused
// are tried apart, since the row may be there already and only one of them at fault.
func (w *work) send(ctx context.Context, tx target.Tx, ws *writes, owners owners) error {
	if len(ws.list) == 0 {
		return nil
	}
	if !w.engine.target.Atomic() {
		ws.explain()
	}
	refusals, err := tx.Write(ctx, ws.list)
	if err != nil {
		return err
	}
	apart := writes{reasons: map[origin]target.Refusal{}}
	for _, refusal := range refusals {
		if parts := ws.joined[[2]int{refusal.Write, refusal.Row}]; parts != nil {
			for _, p := range parts {
				apart.add(p.rule, target.Upsert, p.rule.Columns, p.values, p.origin())
				apart.reasons[p.origin()] = refusal
			}
			continue
		}
		write, from := ws.list[refusal.Write], ws.origins[refusal.Write][refusal.Row]
		it := from.item
		if cause, known := ws.reasons[from]; known {
			refusal = cause
		}
		if it.refusal == nil || it.refusal.Conflict {
			it.refusal = &Refusal{Table: write.Table.Name, Column: refusal.Column, Reason: refusal.Reason, Conflict: refusal.Conflict}
		}
		if write.Action != target.Upsert {
			it.new.outputs = append(it.new.outputs, from.output)
		} else if owners.withdraw(it, from.output) {
			it.new.outputs = slices.DeleteFunc(it.new.outputs, func(o output) bool { return o == from.output })
		}
	}
	return w.send(ctx, tx, &apart, owners)
}

// release returns the rows that their records no longer produce. Those in a table that no rule of the
// entity names any more are left to the target's owner.
func (w *work) release(owners owners, list []*item) (released []origin) {
	for _, it := range list {
		if it.refusal != nil {
			it.new.outputs = it.old.outputs
			continue
		}
		if it.event { // what a parked one has delivered stays, though the rest is given up
			continue
		}
		for _, o := range it.old.outputs {
			t := w.plan.tables[o.table]
			if t != nil && t.shares[it.entity] != nil && !slices.ContainsFunc(it.rows, func(r row) bool { return r.output == o }) {
				owners.release(it, o)
				released = append(released, origin{it, o})
			}
		}
	}
	return released
}

// remove takes a record's share out of a row: the row itself, unless others still own some of it.
func (w *work) remove(ws *writes, owners owners, from origin) error {
	it, t := from.item, w.plan.tables[from.output.table]
	s := t.shares[it.entity]
	key, err := wire.ParseKey(it.rowName(from.output))
	if err != nil {
		return errDamaged
	}
	others, due := owners.after(it, from.output)
	if !due || len(key) != s.rule.KeyLen {
		return nil
	}
	siblings := w.keeping(it, from.output)
	values, keyColumns := valuesOf(key), s.rule.Columns[:s.rule.KeyLen:s.rule.KeyLen]
	switch mode := s.rule.Def.Delete; {
	case mode == config.DeleteIgnore:
	case mode == config.DeleteSoft:
		if slices.ContainsFunc(others, func(o owner) bool { return t.clash(it.entity, o.Entity) }) ||
			slices.ContainsFunc(siblings, func(s siblingShare) bool { return s.item.entity == it.entity }) {
			return nil
		}
		deleted, err := s.rule.DeletedValues()
		ws.add(s.rule, target.Update, append(keyColumns, s.rule.Deleted...), append(values, deleted...), from)
		return err
	case len(others) == 0 && len(siblings) == 0:
		ws.add(s.rule, target.Delete, keyColumns, values, from)
	default:
		orphaned := slices.DeleteFunc(slices.Clone(s.columns), func(c wire.Column) bool {
			return anyWrites(siblings, c) || len(others) == 0 && !t.nullable(c.Name)
		})
		for _, o := range others {
			orphaned = slices.DeleteFunc(orphaned, func(c wire.Column) bool { return t.shares[o.Entity].writes(c.Name) })
		}
		if len(orphaned) > 0 {
			ws.add(s.rule, target.Update, append(keyColumns, orphaned...), append(values, make([]wire.Value, len(orphaned))...), from)
		}
	}
	return nil
}
