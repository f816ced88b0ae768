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

// siblingShare is the part of a row that a sibling owns. A sibling is another subscriber that writes the same table.
type siblingShare struct {
	record  *record  // its record, with the stored state from the sibling's ledger
	columns []string // without the key
	sameHub bool
	rival   bool
	current bool // it is from the sibling's latest load of the same hub, so its version is comparable with ours

	unsavedVersion int64 // of the sibling's State, but no further than it has come with the record's entity
}

// siblingShares lists the shares by row. Its keys come from fullRef.
type siblingShares map[rowRef][]siblingShare

// fullRef returns a reference that has the row's key even if that equals the record's.
func (rec *record) fullRef(o rowRef) rowRef { return rowRef{table: o.table, key: rec.rowKeyText(o)} }

// lockSiblings takes the lease and reads the siblings' shares in the step's rows. No sibling writes until release is called.
//
// Versions order the writes of subscribers of one hub. Subscribers of different hubs should produce different keys, so they
// matter to each other only as rivals, and during a load, when one may have inherited a ledger that lists the other's rows.
func (st *step) lockSiblings(ctx context.Context) (release func(), err error) {
	release = func() {}
	if len(st.records.list) == 0 && !st.state.Unclaimed {
		return release, nil
	}
	e := st.engine
	me := e.asWriter(st.plan, st.state)
	siblings, err := e.register(ctx, me, len(st.plan.stalls) > 0)
	if err != nil {
		return nil, err
	}
	rivals, err := st.findRivals(ctx, me, siblings)
	if err != nil {
		return nil, err
	}
	siblings = slices.DeleteFunc(siblings, func(s writer) bool {
		mayShareLedger := s.Subscriber == me.Subscriber && st.reloading
		return s.Epoch != me.Epoch && !mayShareLedger
	})
	siblings = append(siblings, rivals...)
	if len(siblings) == 0 || len(st.records.list) == 0 {
		return release, nil
	}
	release, err = e.acquireLease(ctx, me.Ledger)
	if err != nil {
		return nil, err
	}
	rows, err := st.touchedRows(ctx)
	if err != nil {
		release()
		return nil, err
	}
	st.siblings, err = e.readShares(ctx, me, siblings, rows)
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// touchedRows returns the rows that the step may write or remove, each with a record that produces it.
func (st *step) touchedRows(ctx context.Context) (map[rowRef]*record, error) {
	tx, err := st.engine.target.Begin(ctx, st.state.ledger, st.state.Step)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback(ctx)
	if err := st.plan.readStored(ctx, tx, st.records.list); err != nil {
		return nil, err
	}
	rows := map[rowRef]*record{}
	for _, rec := range st.records.list {
		for _, o := range rec.stored.ownedRows {
			rows[rec.fullRef(o)] = rec
		}
		for _, r := range rec.rows {
			rows[rec.fullRef(r.ref)] = rec
		}
	}
	return rows, nil
}

// readShares asks each sibling's ledger about the rows. A row's record may be nil.
func (e *Engine) readShares(ctx context.Context, me writer, siblings []writer, rows map[rowRef]*record) (siblingShares, error) {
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
		retired, err := e.unregisterIfRemoved(ctx, sibling)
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

func (e *Engine) sharesOf(ctx context.Context, me, sibling writer, rows map[rowRef]*record) (siblingShares, error) {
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
		if err := readRecordStates(ctx, tx, records); err != nil {
			return nil, err
		}
		for _, rec := range records {
			current := sameHub && s.epoch() == me.Epoch && rec.stored.generation == s.GenerationOf(rec.entity)
			for _, o := range rec.stored.ownedRows {
				ref := rec.fullRef(o)
				if _, wanted := rows[ref]; wanted && o.table == id && !rec.stored.removed {
					share := siblingShare{
						record: rec, columns: columns[rec.entity], sameHub: sameHub, rival: sibling.rival, current: current,
						unsavedVersion: min(s.UnsavedVersion, s.BatchOf(rec.entity)),
					}
					found[ref] = append(found[ref], share)
				}
			}
		}
	}
	return found, nil
}

// possibleOwners returns the records that may own a table's rows in the ledger of tx.
func possibleOwners(
	ctx context.Context, tx target.Tx, table uint32, shared bool, entities []string, rows map[rowRef]*record,
) ([]*record, error) {
	var keys []string
	records := map[recordID]*record{}
	add := func(entity, name string) {
		if slices.Contains(entities, entity) {
			records[recordID{entity: entity, key: name}] = &record{entity: entity, keyText: name}
		}
	}
	for row, rec := range rows {
		if row.table != table {
			continue
		}
		keys = append(keys, row.key)
		if rec != nil {
			add(rec.entity, rec.keyText)
		}
		for _, entity := range entities {
			add(entity, row.key)
		}
	}
	if !shared || len(keys) == 0 {
		return slices.Collect(maps.Values(records)), nil
	}
	entries, err := tx.LedgerEntries(ctx, ownerNamespace(table), keys)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		var owners []rowOwner
		if entry != nil && json.Unmarshal(entry, &owners) != nil {
			return nil, errDamaged
		}
		for _, o := range owners {
			add(o.Entity, o.Key)
		}
	}
	return slices.Collect(maps.Values(records)), nil
}

// sharesKeepingRow returns the siblings' shares that prevent the deletion of a row which a record releases. A share from
// an older version of the same record does not count if that sibling will receive this version too, and rewrite the row.
func (st *step) sharesKeepingRow(rec *record, o rowRef) []siblingShare {
	return slices.DeleteFunc(slices.Clone(st.siblings[rec.fullRef(o)]), func(s siblingShare) bool {
		if s.rival {
			return false
		}
		if !s.sameHub {
			return rec.stored.generation > st.state.Inherited || rec.stored.generation == st.state.GenerationOf(rec.entity)
		}
		sameRecord := s.record.entity == rec.entity && s.record.keyText == rec.keyText
		resent := rec.incoming.removed || s.record.stored.scope == rec.incoming.scope
		return sameRecord && s.current && resent && max(s.record.stored.version, s.unsavedVersion) < rec.incoming.version
	})
}

// newerShares returns the shares of siblings that have already written a later version into a record's row.
func (st *step) newerShares(rec *record, o rowRef) []siblingShare {
	if len(st.siblings) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(st.siblings[rec.fullRef(o)]), func(s siblingShare) bool {
		// A sibling that left versions unsaved beyond this subscriber's cursor has written the same version or a later one.
		later := s.record.stored.version > rec.incoming.version || s.unsavedVersion > st.state.BatchOf(rec.entity)
		newer := s.current && s.record.entity == rec.entity && later
		return !newer || s.record.stored.parkedIn != notParked
	})
}

func anyWrites(shares []siblingShare, c wire.Column) bool {
	return slices.ContainsFunc(shares, func(s siblingShare) bool { return slices.Contains(s.columns, c.Name) })
}

// upsert adds a record's row to the writes, without the columns of which a sibling has written a later version.
func (st *step) upsert(ws *writeSet, rec *record, r row) {
	ahead, keyLen := st.newerShares(rec, r.ref), r.rule.KeyLen
	if len(ahead) == 0 {
		ws.add(r.rule, target.Upsert, r.rule.Columns, r.values, origin{record: rec, ref: r.ref})
		return
	}
	columns, values := slices.Clone(r.rule.Columns[:keyLen]), slices.Clone(r.values[:keyLen])
	for i, c := range r.rule.Columns {
		if i >= keyLen && !anyWrites(ahead, c) {
			columns = append(columns, c)
			values = append(values, r.values[i])
		}
	}
	if len(columns) > keyLen {
		ws.add(r.rule, target.Update, columns, values, origin{record: rec, ref: r.ref})
	}
}
