package writer

import (
	"context"

	"github.com/tidings/tidings/client/wire"
)

const sweepPage = 10_000

// Sweep removes the next of the records that the latest load did not mention, children first. The
// caller must know that the hub had all its records by the subscriber's cursor: a hub that is itself
// still loading would make this empty the target.
func (e *Engine) Sweep(ctx context.Context, from State) (Result, error) {
	w, err := e.begin(ctx, from)
	if err != nil || from.Sweep == nil {
		return Result{}, err
	}
	at, entities := *from.Sweep, w.plan.entities
	entity := entities[len(entities)-1-at.Book]
	notes, next, err := e.target.Notes(ctx, from.ledger, markBook(entity), at.From, sweepPage)
	if err != nil {
		return Result{}, err
	}
	if w.plan.events[entity] { // no load mentions them
		notes, next = nil, ""
	}
	for _, note := range notes {
		m, err := decodeMark(note.Value)
		if err != nil {
			return Result{}, err
		}
		if m.generation < from.Generation {
			key, err := wire.ParseKey(note.Key)
			if err != nil {
				return Result{}, errDamaged
			}
			w.items.add(item{entity: entity, key: key, swept: true, new: mark{generation: from.Generation, removed: true}})
		}
	}
	if w.state.Sweep = &at; !at.advance(next, len(entities)) {
		w.state.Sweep = nil
	}
	return w.run(ctx, func() { w.state.Retry.after(w, w.state.Sweep == nil) })
}
