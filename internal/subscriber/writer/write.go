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

// writeSet groups rows into bulk writes, and remembers which record each row comes from.
type writeSet struct {
	list    []target.Write
	origins [][]origin        // parallel to list and each write's rows
	index   map[writeKind]int // into list

	joined  map[rowPosition][]part    // the rows that were merged from several parts
	inJoin  map[origin]bool           // the parts of those rows
	reasons map[origin]target.Refusal // for a part that is retried alone, why the merged row was refused
}

// rowPosition locates a row in a writeSet.
type rowPosition struct{ write, row int }

// writeKind is what the rows of one bulk write have in common.
type writeKind struct {
	rule    *rule.Rule
	action  target.Action
	keyLen  int
	columns string // empty if they are the rule's own
}

// origin is a row and the record that produced it.
type origin struct {
	record *record
	ref    rowRef
}

// add appends a row to the bulk write of its kind, and returns its position.
func (ws *writeSet) add(r *rule.Rule, action target.Action, columns []wire.Column, values []wire.Value, from origin) rowPosition {
	kind := writeKind{rule: r, action: action, keyLen: r.KeyLen}
	if action == target.Delete {
		kind.keyLen = len(columns)
	}
	if action == target.Update || len(columns) > len(r.Columns) {
		kind.columns = fmt.Sprint(columns)
	}
	i, known := ws.index[kind]
	if !known {
		i = len(ws.list)
		if ws.index == nil {
			ws.index = map[writeKind]int{}
		}
		ws.index[kind] = i
		ws.list = append(ws.list, target.Write{Table: r.Table, Action: action, Columns: columns, KeyLen: kind.keyLen})
		ws.origins = append(ws.origins, nil)
	}
	ws.list[i].Rows = append(ws.list[i].Rows, values)
	ws.origins[i] = append(ws.origins[i], from)
	return rowPosition{write: i, row: len(ws.origins[i]) - 1}
}

// addCauses tells the target which state of which record each row comes from.
func (ws *writeSet) addCauses() {
	for i, origins := range ws.origins {
		for _, from := range origins {
			rec := from.record
			ws.list[i].Causes = append(ws.list[i].Causes, target.Cause{
				Entity: rec.entity, Key: rec.key, Scope: rec.incoming.scope, Event: rec.event, Expires: rec.expires,
				Load: rec.incoming.generation, Version: rec.incoming.version,
			})
		}
	}
}

// write changes the target's rows from what the records produced before to what they produce now.
// It lists the rows that each record may own in its incoming state.
func (st *step) write(ctx context.Context, tx target.Tx, list []*record) error {
	owners, err := st.readOwners(ctx, tx, list)
	if err != nil {
		return err
	}
	partners, err := st.parkedPartners(ctx, tx, owners, list)
	if err != nil {
		return err
	}
	if len(partners) > 0 {
		list = slices.Concat(list, partners)
		owners, err = st.readOwners(ctx, tx, list)
		if err != nil {
			return err
		}
	}
	released := st.releaseRows(owners, list)
	owners.claim(st.state.GenerationOf, list)

	var ws writeSet
	for _, from := range released {
		if err := st.removeShare(&ws, owners, from); err != nil {
			return err
		}
	}
	ws.join(list)
	for _, rec := range list {
		for _, r := range rec.rows {
			if !ws.inJoin[origin{record: rec, ref: r.ref}] || !rec.needsJoin(r) {
				st.upsert(&ws, rec, r)
			}
			if len(rec.rows) == 1 || !slices.Contains(rec.incoming.ownedRows, r.ref) {
				rec.incoming.ownedRows = append(rec.incoming.ownedRows, r.ref)
			}
		}
	}
	if err := st.send(ctx, tx, &ws, owners); err != nil {
		return err
	}
	if err := st.updateLinks(ctx, tx, list); err != nil {
		return err
	}
	for _, rec := range partners {
		if err := st.recordOutcome(rec); err != nil {
			return err
		}
	}
	st.ledgerEntries, err = owners.appendEntries(st.ledgerEntries)
	return err
}

// send executes the writes, and sets the refusal of each record whose row the target refuses. When a merged row is
// refused, its parts are retried separately, since the row may already exist and only one part may be at fault.
func (st *step) send(ctx context.Context, tx target.Tx, ws *writeSet, owners ownerIndex) error {
	if len(ws.list) == 0 {
		return nil
	}
	if !st.engine.target.Atomic() {
		ws.addCauses()
	}
	if st.bulk {
		ws.markNew(st.engine.bulkRecords / 2)
	}
	refusals, err := tx.Write(ctx, ws.list)
	if err != nil {
		return &writeError{error: err, records: st.records.list}
	}
	apart := writeSet{reasons: map[origin]target.Refusal{}}
	for _, refusal := range refusals {
		if parts := ws.joined[rowPosition{write: refusal.Write, row: refusal.Row}]; parts != nil {
			for _, p := range parts {
				apart.add(p.rule, target.Upsert, p.rule.Columns, p.values, p.origin())
				apart.reasons[p.origin()] = refusal
			}
			continue
		}
		write, from := ws.list[refusal.Write], ws.origins[refusal.Write][refusal.Row]
		rec := from.record
		if cause, known := ws.reasons[from]; known {
			refusal = cause
		}
		rec.references = append(rec.references, refusal.References...)
		if rec.refusal == nil || rec.refusal.Conflict {
			rec.refusal = &Refusal{Table: write.Table.Name, Column: refusal.Column, Reason: refusal.Reason, Conflict: refusal.Conflict}
		}
		if write.Action != target.Upsert { // the removal failed, so the record still owns the row
			rec.incoming.ownedRows = append(rec.incoming.ownedRows, from.ref)
		} else if owners.withdraw(rec, from.ref) {
			rec.incoming.ownedRows = slices.DeleteFunc(rec.incoming.ownedRows, func(o rowRef) bool { return o == from.ref })
		}
	}
	return st.send(ctx, tx, &apart, owners)
}

// releaseRows gives up and returns the rows that their records no longer produce, other than their leftRows.
func (st *step) releaseRows(owners ownerIndex, list []*record) (released []origin) {
	for _, rec := range list {
		if rec.refusal != nil {
			rec.incoming.ownedRows = rec.stored.ownedRows
			continue
		}
		if rec.event { // rows that a parked event has already written are never removed
			continue
		}
		left := st.plan.leftRows(rec)
		rec.incoming.ownedRows = left
		for _, o := range rec.stored.ownedRows {
			if !slices.Contains(left, o) && !slices.ContainsFunc(rec.rows, func(r row) bool { return r.ref == o }) {
				owners.release(rec, o)
				released = append(released, origin{record: rec, ref: o})
			}
		}
	}
	return released
}

// removeShare takes a record's share out of a row, as its rule's delete mode says. A hard delete deletes the row,
// unless other records or siblings own part of it; then it sets to NULL the columns that none of them writes.
func (st *step) removeShare(ws *writeSet, owners ownerIndex, from origin) error {
	rec, t := from.record, st.plan.tables[from.ref.table]
	s := t.shares[rec.entity]
	key, err := wire.ParseKey(rec.rowKeyText(from.ref))
	if err != nil {
		return errDamaged
	}
	others, due := owners.remaining(rec, from.ref)
	if !due {
		return nil
	}
	siblings := st.sharesKeepingRow(rec, from.ref)
	if len(key) != s.rule.KeyLen { // the entity has had another key
		keepsRow := s.rule.Def.Delete == config.DeleteSoft || s.rule.Def.Delete == config.DeleteIgnore || len(others)+len(siblings) > 0
		if len(t.Columns) == 0 && !keepsRow {
			ws.add(s.rule, target.Delete, slices.Repeat([]wire.Column{{Kind: wire.Text}}, len(key)), valuesOf(key), from)
		}
		return nil
	}
	values, keyColumns := valuesOf(key), s.rule.Columns[:s.rule.KeyLen:s.rule.KeyLen]
	switch mode := s.rule.Def.Delete; {
	case mode == config.DeleteIgnore:
	case mode == config.DeleteSoft:
		if slices.ContainsFunc(others, func(o rowOwner) bool { return t.columnsOverlap(rec.entity, o.Entity) }) ||
			slices.ContainsFunc(siblings, func(s siblingShare) bool { return s.record.entity == rec.entity }) {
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
