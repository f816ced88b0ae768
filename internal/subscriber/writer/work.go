package writer

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// work is one step of a subscriber: it takes some records to their new state, and the checkpoint
// from one step to the next.
type work struct {
	engine *Engine
	plan   *plan
	state  State
	notes  []target.Note
	items  items

	reloading bool // the step is part of a load or its sweep
	siblings  siblingShares

	result      Result
	freed       bool // a record that was parked has gone through
	newlyParked bool
}

func (e *Engine) begin(ctx context.Context, from State) (*work, error) {
	if from.Outdated {
		return nil, target.ErrStale
	}
	p, err := e.prepared(ctx)
	if err != nil {
		return nil, err
	}
	if from.Unclaimed {
		if err := e.admit(ctx, &from); err != nil {
			return nil, err
		}
		from.Inherited = from.Generation
	}
	from.Holder, from.Shared = e.holder(), slices.Clone(from.Shared)
	for _, t := range p.tables {
		if t.shared && !slices.Contains(from.Shared, t.id) {
			from.Shared = append(from.Shared, t.id)
		}
	}
	return &work{engine: e, plan: p, state: from, reloading: from.Loading || from.Sweep != nil}, nil
}

func (w *work) addMessages(messages []wire.Message) {
	w.items.addMessages(w.plan, w.state.Generation, messages)
}

// run commits the step. finish may change the state last, when the outcome is known.
func (w *work) run(ctx context.Context, finish func()) (Result, error) {
	err := w.engine.produce(ctx, w.plan, w.items.list)
	if errors.Is(err, errNewShape) {
		w.engine.Forget()
		err = target.ErrStale
	}
	if err == nil {
		err = w.transact(ctx, finish)
	}
	if err != nil && !errors.Is(err, target.ErrStale) {
		w.engine.Forget() // the cure may be a change to a table
	}
	return w.result, err
}

func (w *work) transact(ctx context.Context, finish func()) error {
	release, err := w.meetSiblings(ctx)
	if err != nil {
		return err
	}
	defer release()
	t, name := w.engine.target, w.state.ledger
	tx, err := t.Begin(ctx, name, w.state.Step)
	if err != nil {
		return err
	}
	defer func() { tx.Rollback(ctx) }()
	if err := w.plan.recall(ctx, tx, w.items.list); err != nil {
		return err
	}
	list := slices.DeleteFunc(w.items.list, func(it *item) bool { return !it.old.supersededBy(it.new) })
	if !t.Atomic() {
		next, err := w.announce(ctx, tx, list)
		if err != nil {
			return err
		}
		tx = next
	}
	if err := w.write(ctx, tx, list); err != nil {
		return err
	}
	w.notes = slices.Grow(w.notes, len(list))
	for _, it := range list {
		if err := w.settle(it); err != nil {
			return err
		}
	}
	finish()
	return commit(ctx, tx, w.notes, w.state)
}

func commit(ctx context.Context, tx target.Tx, notes []target.Note, s State) error {
	state, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return tx.Commit(ctx, notes, state)
}

// announce commits marks that own the new rows before they are written, and returns the transaction
// to go on in. On a target that is not atomic, a crash between a row and its mark would orphan the row.
func (w *work) announce(ctx context.Context, tx target.Tx, list []*item) (target.Tx, error) {
	var notes []target.Note
	for _, it := range list {
		if it.event {
			continue
		}
		intent := it.old
		intent.outputs = slices.Clip(intent.outputs)
		for _, r := range it.rows {
			if !slices.Contains(it.old.outputs, r.output) {
				intent.outputs = append(intent.outputs, r.output)
			}
		}
		if len(intent.outputs) > len(it.old.outputs) {
			notes = append(notes, target.Note{Book: markBook(it.entity), Key: it.name, Value: intent.encode()})
		}
	}
	if len(notes) == 0 {
		return tx, nil
	}
	t, name := w.engine.target, w.state.ledger
	before, err := t.Checkpoint(ctx, name)
	if err == nil {
		err = tx.Commit(ctx, notes, before.State)
	}
	if err != nil {
		return nil, err
	}
	return t.Begin(ctx, name, w.state.Step+1)
}

// settle notes what became of an item.
func (w *work) settle(it *item) error {
	if it.refusal != nil && it.expired() { // it ran out while the step was under way
		it.rows, it.refusal = nil, nil
	}
	if err := w.park(it); err != nil {
		return err
	}
	note := target.Note{Book: markBook(it.entity), Key: it.name}
	if !it.swept && !it.event || it.refusal != nil {
		note.Value = it.new.encode()
	}
	if note.Value != nil || !it.event || it.old.generation > 0 {
		w.notes = append(w.notes, note)
	}
	if it.event {
		w.countEvent(it)
	}
	switch {
	case it.refusal != nil:
		w.result.Parked++
	case len(it.rows) > 0:
		w.result.Written++
	case len(it.old.outputs) > 0:
		w.result.Removed++
	}
	return nil
}
