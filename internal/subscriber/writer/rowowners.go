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

// rowOwner is a record that has a share in a row of a shared table.
type rowOwner struct {
	Entity     string `json:"e"`
	Key        string `json:"k"`
	Generation int    `json:"g"`
	Waiting    bool   `json:"w,omitzero"` // it has only part of the row, and the subscriber has not written the row yet
}

// ownership is the ledger's entry for one row of a shared table, with what the current step has done to it.
type ownership struct {
	owners  []rowOwner
	vacant  bool // the subscriber had written nothing of the row before this step
	upserts int  // those of this step that the target has not refused
	changed bool
	removed []string // the entities whose share this step has taken out
}

// ownerIndex has the ownership of each shared row that a step touches, by table id and then by row key.
type ownerIndex map[uint32]map[string]*ownership

func ownerNamespace(table uint32) string { return fmt.Sprintf("o:%08x", table) }

func (st *step) readOwners(ctx context.Context, tx target.Tx, list []*record) (ownerIndex, error) {
	all := ownerIndex{}
	for _, id := range st.state.Shared {
		if st.plan.tables[id] != nil {
			all[id] = map[string]*ownership{}
		}
	}
	if len(all) == 0 {
		return all, nil
	}
	want := func(rec *record, o rowRef) {
		if rows := all[o.table]; rows != nil {
			rows[rec.rowKeyText(o)] = new(ownership)
		}
	}
	for _, rec := range list {
		rec.refuseLongKeys()
		for _, o := range rec.stored.ownedRows {
			want(rec, o)
		}
		for _, r := range rec.rows {
			want(rec, r.ref)
		}
	}
	for id, rows := range all {
		if len(rows) == 0 {
			continue
		}
		keys := slices.Collect(maps.Keys(rows))
		entries, err := tx.LedgerEntries(ctx, ownerNamespace(id), keys)
		if err != nil {
			return nil, err
		}
		for i, entry := range entries {
			row := rows[keys[i]]
			if entry != nil && json.Unmarshal(entry, &row.owners) != nil {
				return nil, errDamaged
			}
			row.vacant = !slices.ContainsFunc(row.owners, func(o rowOwner) bool { return !o.Waiting })
			row.owners = slices.DeleteFunc(row.owners, func(o rowOwner) bool { return st.plan.tables[id].shares[o.Entity] == nil })
		}
	}
	for _, rec := range list {
		for _, o := range rec.stored.ownedRows {
			// Written before the table needed owners, or left behind by a removal that was refused.
			if row := all[o.table][rec.rowKeyText(o)]; row != nil && !slices.ContainsFunc(row.owners, rec.isOwner) {
				row.vacant = false
			}
		}
	}
	return all, nil
}

func (rec *record) refuseLongKeys() {
	i := slices.IndexFunc(rec.rows, func(r row) bool { return len(r.ref.key) > wire.MaxNameBytes })
	if i < 0 {
		return
	}
	reason := fmt.Sprintf("the row's key is past the limit of %d bytes; key the rule by something shorter", wire.MaxNameBytes)
	rec.refusal = &Refusal{Table: rec.rows[i].table.Name, Reason: reason}
	rec.rows = nil
}

func (all ownerIndex) release(rec *record, o rowRef) {
	if row := all[o.table][rec.rowKeyText(o)]; row != nil {
		row.owners = slices.DeleteFunc(row.owners, rec.isOwner)
		row.changed = true
	}
}

// withdraw cancels a record's new claim to a row that the target refused, since the existing row may be the user's own.
// It keeps the claim and returns false if the subscriber has written part of the row, and so must remove it later,
// or if the row is partial, because the other parts find this one through its claim.
func (all ownerIndex) withdraw(rec *record, o rowRef) bool {
	shared := all[o.table][rec.rowKeyText(o)]
	if shared != nil {
		shared.upserts--
	}
	if slices.Contains(rec.stored.ownedRows, o) {
		return false
	}
	writes := slices.DeleteFunc(slices.Clone(rec.rows), func(r row) bool { return r.ref != o })
	if shared != nil && (!shared.vacant || len(writes) != 1 || writes[0].partial()) {
		return false
	}
	all.release(rec, o)
	return true
}

func (rec *record) isOwner(o rowOwner) bool { return o.Entity == rec.entity && o.Key == rec.keyText }

// claim makes each record an owner of its rows. If another record already fills the same columns, the row is not
// overwritten and the later record is parked. An owner from an earlier generation is replaced.
func (all ownerIndex) claim(generationOf func(entity string) int, list []*record) {
	for _, rec := range list {
		rec.rows = slices.DeleteFunc(rec.rows, func(r row) bool {
			row := all[r.ref.table][rec.rowKeyText(r.ref)]
			if row == nil {
				return false
			}
			rival := func(o rowOwner) bool { return !rec.isOwner(o) && r.table.columnsOverlap(rec.entity, o.Entity) }
			for _, o := range row.owners {
				if rival(o) && o.Generation == generationOf(o.Entity) {
					reason := fmt.Sprintf("row %s is already written by %s %s; give the rule a key that tells the two apart",
						rec.rowKeyText(r.ref), o.Entity, o.Key)
					rec.refusal = &Refusal{Table: r.table.Name, Conflict: true, Reason: reason}
					return true
				}
			}
			row.upserts++
			me := rowOwner{Entity: rec.entity, Key: rec.keyText, Generation: generationOf(rec.entity)}
			if !slices.Contains(row.owners, me) {
				row.owners = slices.DeleteFunc(row.owners, rival)
				row.owners = slices.DeleteFunc(row.owners, rec.isOwner)
				row.owners = append(row.owners, me)
				row.changed = true
			}
			return false
		})
	}
}

// remaining returns the owners that a released row still has. due reports whether the entity's share must be
// removed from the row; it is true at most once a step for each entity and shared row.
func (all ownerIndex) remaining(rec *record, o rowRef) (others []rowOwner, due bool) {
	row := all[o.table][rec.rowKeyText(o)]
	if row == nil {
		return nil, true
	}
	due = !row.vacant && !slices.Contains(row.removed, rec.entity)
	row.removed = append(row.removed, rec.entity)
	return row.owners, due
}

// columnsOverlap reports whether records of two entities would write the same columns of a row.
func (t *table) columnsOverlap(a, b string) bool {
	return a == b || slices.ContainsFunc(t.shares[a].columns, func(c wire.Column) bool { return t.shares[b].writes(c.Name) })
}

func (all ownerIndex) appendEntries(entries []target.LedgerEntry) ([]target.LedgerEntry, error) {
	for id, rows := range all {
		for key, row := range rows {
			if !row.changed {
				continue
			}
			for i := range row.owners {
				row.owners[i].Waiting = row.vacant && row.upserts == 0
			}
			entry := target.LedgerEntry{Namespace: ownerNamespace(id), Key: key}
			if len(row.owners) > 0 {
				var err error
				entry.Value, err = json.Marshal(row.owners)
				if err != nil {
					return nil, err
				}
			}
			entries = append(entries, entry)
		}
	}
	return entries, nil
}
