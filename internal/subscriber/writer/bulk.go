package writer

import (
	"context"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// A bulk step applies a large delivery. It saves most of the ledger's cost in two ways:
//
//   - If all records are inserts, it presumes that the ledger has none of them, and does not look them up.
//     The target checks that as it inserts their entries, and if it was wrong the step is made again.
//   - It does not rewrite an entry of which only the version changes, since the cursor already keeps
//     deliveries in order. State.UnsavedVersion tells the others who compare versions. On a target that is not
//     atomic, a crash then leaves rows ahead of the ledger, as any crash before the commit does.

const (
	defaultBulkRecords = 500         // below that the saving is small, so every version is saved
	presumptionPause   = time.Minute // after a failed presumption, as each costs a whole step
)

// isBulk reports whether the step, which applies a delivery, is a bulk step.
func (st *step) isBulk(from State, d wire.Delivery) bool {
	return d.Cursor != from.Cursor && len(st.records.list) >= st.engine.bulkRecords
}

// mayPresumeNew reports whether the ledger is unlikely to have any of the step's records. A reload finds them all there.
func (st *step) mayPresumeNew() bool {
	if !st.bulk || time.Now().UnixMilli() < st.engine.presumeFrom.Load() {
		return false
	}
	return !slices.ContainsFunc(st.records.list, func(rec *record) bool { return !rec.inserted || rec.incoming.generation > 1 })
}

// readStored is plan.readStored for the step's records, without the lookup if they are presumed new.
func (st *step) readStored(ctx context.Context, tx target.Tx) error {
	if _, checks := tx.(target.EntryInserter); checks && st.presumesNew {
		return st.plan.normalizeRowKeys(ctx, tx, st.records.list)
	}
	return st.plan.readStored(ctx, tx, st.records.list)
}

// maySkipVersion reports whether a record's stored state can stand for its new one. A load and siblings need exact versions.
func (st *step) maySkipVersion(rec *record) bool {
	if !st.bulk || st.reloading || st.state.Loading || st.siblings != nil || rec.event {
		return false
	}
	was, is := &rec.stored, &rec.incoming
	return !was.removed && !is.removed && was.parkedIn == notParked && is.parkedIn == notParked &&
		was.generation == is.generation && was.scope == is.scope && slices.Equal(was.ownedRows, is.ownedRows) && !rec.rekeyed
}

// queueRecordEntry queues a record's own ledger entry, unless that can stay as it is. Without keep, it deletes the entry.
func (st *step) queueRecordEntry(rec *record, keep bool) {
	if st.maySkipVersion(rec) {
		st.state.UnsavedVersion = max(st.state.UnsavedVersion, rec.incoming.version)
		return
	}
	entry := target.LedgerEntry{Namespace: st.namespaceOf(rec.entity), Key: rec.keyText}
	if keep {
		entry.Value = rec.incoming.encode()
	}
	switch {
	case keep && st.bulk && rec.stored.generation == 0:
		st.newEntries = append(st.newEntries, entry)
	case keep || !rec.event || rec.stored.generation > 0:
		st.ledgerEntries = append(st.ledgerEntries, entry)
	}
}

// dropStrayParked deletes the parked entries that a crash has left without their record's state, on a target that is not
// atomic. A later version may have been applied since and left unsaved, so the version guard would let a retry undo it.
func (st *step) dropStrayParked() {
	st.records.list = slices.DeleteFunc(st.records.list, func(rec *record) bool {
		stray := rec.retriedFrom != notParked && !rec.event && rec.stored.parkedIn == notParked
		if !stray || rec.incoming.version > st.state.UnsavedVersion {
			return false
		}
		st.ledgerEntries = append(st.ledgerEntries, target.LedgerEntry{Namespace: rec.retriedFrom.String(), Key: rec.parkedKey()})
		if st.retrying { // only a pass has counted it, in recountParked
			st.countParked(rec.retriedFrom, -1)
		}
		return true
	})
}

// namespaceOf is recordNamespace, remembered for the step.
func (st *step) namespaceOf(entity string) string {
	namespace, known := st.namespaces[entity]
	if known {
		return namespace
	}
	if st.namespaces == nil {
		st.namespaces = map[string]string{}
	}
	namespace = recordNamespace(entity)
	st.namespaces[entity] = namespace
	return namespace
}

// saveNewEntries inserts the entries of the records that are new to the ledger, or else leaves them to the commit.
func (st *step) saveNewEntries(ctx context.Context, tx target.Tx) error {
	if inserter, ok := tx.(target.EntryInserter); ok && len(st.newEntries) > 0 {
		return inserter.InsertEntries(ctx, st.newEntries)
	}
	st.ledgerEntries = append(st.ledgerEntries, st.newEntries...)
	return nil
}

// markNew tells the target which rows are probably absent: those of records that owned no row.
// It leaves out a write with fewer than least of them, which would not repay a statement of their own.
func (ws *writeSet) markNew(least int) {
	for i, origins := range ws.origins {
		if ws.list[i].Action != target.Upsert {
			continue
		}
		isNew := make([]bool, len(origins))
		count := 0
		for j, from := range origins {
			if len(from.record.stored.ownedRows) == 0 {
				isNew[j] = true
				count++
			}
		}
		if count >= least {
			ws.list[i].New = isNew
		}
	}
}
