package writer

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// writeError is the failure of a step's rows at a target that had answered until then.
type writeError struct {
	error
	records []*record
}

func (e *writeError) Unwrap() error { return e.error }

// Isolate looks for the entities that have made a step fail, and sets them aside, so that the next step can go on
// without them. If the failure is not that of some entities only, it returns it.
func (e *Engine) Isolate(ctx context.Context, from State, failure error) error {
	failed, ok := errors.AsType[*writeError](failure)
	if !ok || ctx.Err() != nil {
		return failure
	}
	st, err := e.begin(ctx, from) // under a new plan, which finds a missing table or column
	if err != nil {
		return err
	}
	if e.Atomic() {
		if err := st.stallFailing(ctx, failed.records); err != nil {
			return err
		}
	}
	stalled := len(st.state.Stalled())
	if stalled == len(from.Stalled()) || stalled == len(st.plan.view) {
		return failure
	}
	_, err = st.run(ctx, func() {})
	return err
}

// stallFailing tries the records of each group of tied entities alone, and stalls the groups that fail.
func (st *step) stallFailing(ctx context.Context, records []*record) error {
	tried := map[string]bool{}
	for _, rec := range records {
		if tried[rec.entity] || st.state.Aside[rec.entity].Reason != "" {
			continue
		}
		group := st.plan.ties.group(rec.entity)
		for _, entity := range group {
			tried[entity] = true
		}
		if len(group) == len(st.plan.view) {
			return nil
		}
		trial := st.newTrial()
		for _, r := range records {
			if slices.Contains(group, r.entity) {
				trial.records.add(r.untried())
			}
		}
		reason, err := trial.try(ctx)
		if err != nil {
			return err
		}
		if reason == "" {
			continue
		}
		for _, entity := range group {
			st.state.setStall(entity, stall{reason: reason, failed: true})
		}
	}
	return nil
}

// untried returns the record as it was before a step worked on it.
func (rec *record) untried() record {
	incoming := rec.incoming
	incoming.ownedRows = nil
	incoming.parkedIn = notParked
	return record{
		entity: rec.entity, key: rec.key, schema: rec.schema, data: rec.data, event: rec.event, expires: rec.expires, incoming: incoming,
	}
}

func (st *step) newTrial() *step { return &step{engine: st.engine, plan: st.plan, state: st.state} }

// try writes the step's records to an atomic target and rolls them back. It returns why the write fails, or "".
func (st *step) try(ctx context.Context) (reason string, err error) {
	if err := st.engine.applyRules(ctx, st.plan, st.records.list); err != nil {
		return "", err
	}
	tx, err := st.engine.target.Begin(ctx, st.state.ledger, st.state.Step)
	if err != nil {
		return "", err
	}
	defer tx.Rollback(ctx)
	err = st.plan.readStored(ctx, tx, st.records.list)
	if err != nil {
		return "", err
	}
	err = st.write(ctx, tx, st.records.list)
	if failed, ok := errors.AsType[*writeError](err); ok && ctx.Err() == nil && !errors.Is(err, target.ErrStale) {
		return failed.Error(), nil
	}
	return "", err
}

// retryFailed tries the next delivery of each group whose write has failed, and lets it catch up if the target takes it.
func (st *step) retryFailed(ctx context.Context) error {
	tried := map[string]bool{}
	for _, entity := range slices.Sorted(maps.Keys(st.state.Aside)) {
		a := st.state.Aside[entity]
		if !a.Failed || tried[entity] {
			continue
		}
		group := slices.DeleteFunc(st.plan.ties.group(entity), func(other string) bool { return !st.state.Aside[other].Failed })
		d, err := st.fetchAside(ctx, a.Cursor, group)
		if err != nil && !errors.Is(err, wire.ErrGone) { // without its cursor the group loads again, which shows any trouble
			return err
		}
		trial := st.newTrial()
		trial.addMessages(d.Messages, func(m wire.Message) bool { return st.state.takes(group, m) })
		reason, err := trial.try(ctx)
		if err != nil {
			return err
		}
		for _, other := range group {
			tried[other] = true
			st.state.setStall(other, stall{reason: reason, failed: reason != ""})
		}
	}
	return nil
}
