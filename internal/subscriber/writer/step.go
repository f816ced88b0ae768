package writer

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// step is one unit of a subscriber's work. It brings some records to their new state in the target,
// and advances the checkpoint.
type step struct {
	engine        *Engine
	plan          *plan
	state         State                // the checkpoint to commit
	ledgerEntries []target.LedgerEntry // committed with it
	shapeEntries  []target.LedgerEntry // likewise
	newEntries    []target.LedgerEntry // those of a bulk step's records that had none
	records       recordSet
	namespaces    map[string]string // by entity

	bulk        bool // see bulk.go
	presumesNew bool

	// recheck, if set, is called once no other step can commit, and may drop records.
	recheck func(context.Context) error

	reloading bool // the step is part of a load or its sweep
	retrying  bool // the step is a page of a pass through the parked records
	siblings  siblingShares

	result        Result
	unparked      bool // a record that was parked has been applied
	newlyParked   bool
	firstAwakened string // the lowest key of the parked records that wait for a row which the step has brought
}

// begin prepares the step that follows a state. The caller adds records to it, then calls run.
// run applies the rules to the step's records and commits the result. finish is called just before the commit,
// when each record's outcome is known, and may change the state.
func (e *Engine) begin(ctx context.Context, from State) (*step, error) {
	if from.Outdated {
		return nil, target.ErrStale
	}
	p, err := e.planFor(ctx, from)
	if err != nil {
		return nil, err
	}
	if from.Unclaimed {
		if err := e.checkRevision(ctx, &from); err != nil {
			return nil, err
		}
		from.Inherited = from.Generation
	}
	// Whichever step is the first under a plan that leaves entities out sets them aside, so none passes over their messages.
	for entity, why := range p.stalls {
		from.setStall(entity, why)
	}
	from.Owner = e.asLedgerOwner()
	from.Shared = slices.Clone(from.Shared)
	for _, t := range p.tables {
		if t.shared && !slices.Contains(from.Shared, t.id) {
			from.Shared = append(from.Shared, t.id)
		}
	}
	st := &step{engine: e, plan: p, state: from, reloading: from.Loading || from.Sweep != nil}
	st.saveShapes()
	return st, nil
}

// addMessages adds a delivery to a step that has no records yet. wanted is asked only while entities are set aside.
func (st *step) addMessages(messages []wire.Message, wanted func(wire.Message) bool) {
	if len(st.state.Aside) > 0 {
		messages = slices.DeleteFunc(slices.Clone(messages), func(m wire.Message) bool { return !wanted(m) })
	}
	st.records.addMessages(st.plan, st.state.Generation, messages)
	if len(st.state.Reloads) > 0 {
		for _, rec := range st.records.list {
			rec.incoming.generation = st.state.GenerationOf(rec.entity)
		}
	}
}

// run commits the step. finish may change the state last, when the outcome is known.
func (st *step) run(ctx context.Context, finish func()) (Result, error) {
	err := st.transact(ctx, finish)
	_, hasFields := st.engine.target.(target.FieldEraser)
	if hasFields && len(st.shapeEntries) > 0 && len(st.plan.shapes.reshaped) > 0 {
		st.engine.InvalidatePlan() // the field of a renamed key column is stale only now, and the next plan erases it
	}
	if err == nil || errors.Is(err, target.ErrStale) || errors.Is(err, target.ErrExists) {
		return st.result, err
	}
	// The next attempt compiles a new plan, since an operator may fix the error by altering a table.
	st.engine.InvalidatePlan()
	return st.result, err
}

func (st *step) transact(ctx context.Context, finish func()) error {
	err := st.engine.applyRules(ctx, st.plan, st.records.list)
	if errors.Is(err, errNewSchema) {
		st.engine.InvalidatePlan()
		return target.ErrStale
	}
	if err != nil {
		return err
	}
	st.engine.looping.refuse(st.records.list)
	release, err := st.lockSiblings(ctx)
	if err != nil {
		return err
	}
	defer release()
	t, name := st.engine.target, st.state.ledger
	tx, err := t.Begin(ctx, name, st.state.Step)
	if err != nil {
		return err
	}
	defer func() { tx.Rollback(ctx) }()
	if st.retrying {
		if err := st.addParkedParents(ctx, tx); err != nil {
			return err
		}
	}
	if st.recheck != nil {
		if err := st.recheck(ctx); err != nil {
			return err
		}
	}
	if err := st.readStored(ctx, tx); err != nil {
		return err
	}
	st.dropStrayParked()
	// Skip the records of which the target already has a later state.
	list := slices.DeleteFunc(st.records.list, func(rec *record) bool { return !rec.stored.supersededBy(rec.incoming) })
	st.records.list = list
	if !t.Atomic() {
		next, err := st.commitIntents(ctx, tx, list)
		if err != nil {
			return err
		}
		tx = next
	}
	if err := st.write(ctx, tx, list); err != nil {
		return err
	}
	if st.presumesNew {
		st.newEntries = slices.Grow(st.newEntries, len(list))
	}
	for _, rec := range list {
		if err := st.recordOutcome(rec); err != nil {
			return err
		}
	}
	if err := st.saveNewEntries(ctx, tx); err != nil {
		return err
	}
	finish()
	return commit(ctx, tx, append(st.ledgerEntries, st.shapeEntries...), st.state)
}

func commit(ctx context.Context, tx target.Tx, entries []target.LedgerEntry, s State) error {
	state, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return tx.Commit(ctx, entries, state)
}

// commitIntents records in the ledger which rows are about to be written, commits that, and returns a new
// transaction. On a target that is not atomic, a crash after a row is written and before its ledger entry is
// would otherwise leave a row that no record owns, and that nothing would ever remove.
func (st *step) commitIntents(ctx context.Context, tx target.Tx, list []*record) (target.Tx, error) {
	var entries []target.LedgerEntry
	for _, rec := range list {
		if rec.event {
			continue
		}
		intent := rec.stored
		intent.ownedRows = slices.Clip(intent.ownedRows)
		for _, r := range rec.rows {
			if !slices.Contains(rec.stored.ownedRows, r.ref) {
				intent.ownedRows = append(intent.ownedRows, r.ref)
			}
		}
		if len(intent.ownedRows) > len(rec.stored.ownedRows) {
			entries = append(entries, target.LedgerEntry{Namespace: recordNamespace(rec.entity), Key: rec.keyText, Value: intent.encode()})
		}
	}
	if len(entries) == 0 {
		return tx, nil
	}
	t, name := st.engine.target, st.state.ledger
	before, err := t.Checkpoint(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := tx.Commit(ctx, entries, before.State); err != nil {
		return nil, err
	}
	if continuer, ok := tx.(target.Continuer); ok {
		return continuer.Continue(ctx)
	}
	return t.Begin(ctx, name, st.state.Step+1)
}

// recordOutcome queues a record's ledger entries, and counts it in the result.
func (st *step) recordOutcome(rec *record) error {
	if rec.refusal != nil && rec.expired() { // the event expired during the step
		rec.rows = nil
		rec.refusal = nil
	}
	if err := st.park(rec); err != nil {
		return err
	}
	// Delivered events need no ledger entry, nor do swept records without rows.
	keep := rec.refusal != nil || !rec.event && (!rec.swept || len(rec.incoming.ownedRows) > 0)
	st.queueRecordEntry(rec, keep)
	if rec.event {
		st.countEvent(rec)
	}
	switch {
	case rec.refusal != nil:
		st.result.Parked++
	case len(rec.rows) > 0:
		st.result.Written++
	case len(rec.stored.ownedRows) > len(rec.incoming.ownedRows):
		st.result.Removed++
	}
	return nil
}
