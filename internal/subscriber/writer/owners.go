package writer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// owner is a record that has a share in a row of a shared table.
type owner struct {
	Entity     string `json:"e"`
	Key        string `json:"k"`
	Generation int    `json:"g"`
	Waiting    bool   `json:"w,omitzero"` // with a part of a row of which the subscriber has written nothing
}

// ownership is the ledger's note on one such row.
type ownership struct {
	owners  []owner
	vacant  bool // the subscriber had written nothing of the row before this step
	upserts int  // those of this step that the target has not refused
	changed bool
	removed []string // the entities whose share this step has taken out
}

// owners holds the notes of the rows that a step touches, by table and then by the row's key.
type owners map[uint32]map[string]*ownership

func ownerBook(table uint32) string { return fmt.Sprintf("o:%08x", table) }

func (w *work) readOwners(ctx context.Context, tx target.Tx, list []*item) (owners, error) {
	all := owners{}
	for _, id := range w.state.Shared {
		if w.plan.tables[id] != nil {
			all[id] = map[string]*ownership{}
		}
	}
	if len(all) == 0 {
		return all, nil
	}
	want := func(it *item, o output) {
		if rows := all[o.table]; rows != nil {
			rows[it.rowName(o)] = new(ownership)
		}
	}
	for _, it := range list {
		it.refuseLongKeys()
		for _, o := range it.old.outputs {
			want(it, o)
		}
		for _, r := range it.rows {
			want(it, r.output)
		}
	}
	for id, rows := range all {
		if len(rows) == 0 {
			continue
		}
		keys := slices.Collect(maps.Keys(rows))
		notes, err := tx.Notes(ctx, ownerBook(id), keys)
		if err != nil {
			return nil, err
		}
		for i, note := range notes {
			row := rows[keys[i]]
			if note != nil && json.Unmarshal(note, &row.owners) != nil {
				return nil, errDamaged
			}
			row.vacant = !slices.ContainsFunc(row.owners, func(o owner) bool { return !o.Waiting })
			row.owners = slices.DeleteFunc(row.owners, func(o owner) bool { return w.plan.tables[id].shares[o.Entity] == nil })
		}
	}
	for _, it := range list {
		for _, o := range it.old.outputs {
			// Written before the table needed owners, or left behind by a removal that was refused.
			if row := all[o.table][it.rowName(o)]; row != nil && !slices.ContainsFunc(row.owners, it.is) {
				row.vacant = false
			}
		}
	}
	return all, nil
}

func (it *item) refuseLongKeys() {
	if i := slices.IndexFunc(it.rows, func(r row) bool { return len(r.output.key) > wire.MaxNameBytes }); i >= 0 {
		it.rows, it.refusal = nil, &Refusal{Table: it.rows[i].table.Name,
			Reason: fmt.Sprintf("the row's key is past the limit of %d bytes; key the rule by something shorter", wire.MaxNameBytes)}
	}
}

func (all owners) release(it *item, o output) {
	if row := all[o.table][it.rowName(o)]; row != nil {
		row.owners, row.changed = slices.DeleteFunc(row.owners, it.is), true
	}
}

// withdraw takes back a new claim to a row that the target refused, which may be the target owner's own.
// It reports false if the subscriber has written some of that row, and so must remove it one day,
// or if the claim is how the rest of a partial row will find this part.
func (all owners) withdraw(it *item, o output) bool {
	held := all[o.table][it.rowName(o)]
	if held != nil {
		held.upserts--
	}
	if slices.Contains(it.old.outputs, o) {
		return false
	}
	writes := slices.DeleteFunc(slices.Clone(it.rows), func(r row) bool { return r.output != o })
	if held != nil && (!held.vacant || len(writes) != 1 || writes[0].partial()) {
		return false
	}
	all.release(it, o)
	return true
}

func (it *item) is(o owner) bool { return o.Entity == it.entity && o.Key == it.name }

// claim makes each item an owner of its rows. A row whose columns another record fills is never
// overwritten: the latecomer waits among the parked. An owner from an earlier load gives way.
func (all owners) claim(generation int, list []*item) {
	for _, it := range list {
		it.rows = slices.DeleteFunc(it.rows, func(r row) bool {
			row := all[r.output.table][it.rowName(r.output)]
			if row == nil {
				return false
			}
			rival := func(o owner) bool { return !it.is(o) && r.table.clash(it.entity, o.Entity) }
			for _, o := range row.owners {
				if rival(o) && o.Generation == generation {
					it.refusal = &Refusal{Table: r.table.Name, Conflict: true, Reason: fmt.Sprintf(
						"row %s is already written by %s %s; give the rule a key that tells the two apart", it.rowName(r.output), o.Entity, o.Key)}
					return true
				}
			}
			row.upserts++
			if me := (owner{Entity: it.entity, Key: it.name, Generation: generation}); !slices.Contains(row.owners, me) {
				row.owners, row.changed = append(slices.DeleteFunc(slices.DeleteFunc(row.owners, rival), it.is), me), true
			}
			return false
		})
	}
}

// after returns the owners that a released row is left with, and whether the entity's share is yet to
// be taken out of it.
func (all owners) after(it *item, o output) (others []owner, due bool) {
	row := all[o.table][it.rowName(o)]
	if row == nil {
		return nil, true
	}
	due = !row.vacant && !slices.Contains(row.removed, it.entity)
	row.removed = append(row.removed, it.entity)
	return row.owners, due
}

// clash reports whether records of two entities would write the same columns of a row.
func (t *table) clash(a, b string) bool {
	return a == b || slices.ContainsFunc(t.shares[a].columns, func(c wire.Column) bool { return t.shares[b].writes(c.Name) })
}

func (all owners) appendNotes(notes []target.Note) ([]target.Note, error) {
	for id, rows := range all {
		for key, row := range rows {
			if !row.changed {
				continue
			}
			for i := range row.owners {
				row.owners[i].Waiting = row.vacant && row.upserts == 0
			}
			note := target.Note{Book: ownerBook(id), Key: key}
			if len(row.owners) > 0 {
				var err error
				if note.Value, err = json.Marshal(row.owners); err != nil {
					return nil, err
				}
			}
			notes = append(notes, note)
		}
	}
	return notes, nil
}
