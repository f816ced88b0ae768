package writer

import (
	"context"
	"slices"

	"github.com/tidings/tidings/client/wire"
)

const sweepPage = 10_000

// Sweep removes the next page of the records that the latest load did not mention, children first. The
// caller must know that the hub had all its records by the subscriber's cursor: a hub that is itself
// still loading would make this empty the target.
func (e *Engine) Sweep(ctx context.Context, from State) (Result, error) {
	st, err := e.begin(ctx, from)
	if err != nil || from.Sweep == nil {
		return Result{}, err
	}
	entities := slices.DeleteFunc(slices.Clone(st.plan.entities), func(entity string) bool {
		return st.state.isAside(entity) || !st.state.progressOf(entity).Unswept
	})
	if len(entities) == 0 {
		st.state.endSweep()
		return st.run(ctx, func() {})
	}
	at := *from.Sweep
	st.state.SweepOrder = orderID(entities)
	if st.state.SweepOrder != from.SweepOrder { // a new foreign key may have moved an entity behind the position
		at = Position{}
	}
	entity := entities[len(entities)-1-at.Namespace]
	entries, next, err := e.target.LedgerEntries(ctx, from.ledger, recordNamespace(entity), at.From, sweepPage)
	if err != nil {
		return Result{}, err
	}
	if st.plan.events[entity] { // loads carry no events, so none is swept
		entries = nil
		next = ""
	}
	generation := from.GenerationOf(entity)
	for _, entry := range entries {
		m, err := decodeRecordState(entry.Value)
		if err != nil {
			return Result{}, err
		}
		if m.generation < generation {
			key, err := wire.ParseKey(entry.Key)
			if err != nil {
				return Result{}, errDamaged
			}
			st.records.add(record{entity: entity, key: key, swept: true, incoming: recordState{generation: generation, removed: true}})
		}
	}
	st.state.Sweep = &at
	if !at.advance(next, len(entities)) {
		st.state.endSweep()
	}
	return st.run(ctx, func() { st.state.Retry.updateAfter(st, st.state.Sweep == nil) })
}

func (s *State) endSweep() {
	s.Sweep = nil
	s.SweepOnly = nil
}
