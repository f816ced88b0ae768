package writer

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

// The ledger's entry with the stamps of the tables that the rows were written to. It is not in the checkpoint, which every step writes.
const (
	stampNamespace = "stamps"
	stampKey       = "tables"
)

// stamps has the stamp of each table that exists, under the name that its rules give it.
type stamps map[string]target.Stamp

// reviewed is what a Review saw that left no entity stalled. While both stay the same, the next has nothing to do.
type reviewed struct {
	generation int
	stamps     stamps
}

// Probe looks at the target now, and returns the trouble of each entity that it cannot take or has lost. It changes nothing.
// An error means that the target or the hub cannot be asked.
func (e *Engine) Probe(ctx context.Context) ([]Trouble, error) {
	troubles, _, err := e.ProbeWithNotes(ctx)
	return troubles, err
}

// ProbeWithNotes is Probe, with the notes on the tables as they are now. There are none while a rule does not fit.
func (e *Engine) ProbeWithNotes(ctx context.Context) ([]Trouble, []Note, error) {
	if err := e.Ping(ctx); err != nil {
		return nil, nil, err
	}
	hub, err := e.Feed.Hub(ctx)
	if err != nil {
		return nil, nil, err
	}
	s, err := e.State(ctx)
	if err != nil {
		return nil, nil, err
	}
	p, tables, err := e.compile(ctx, hub)
	problems, misfit := errors.AsType[RuleErrors](err)
	if err != nil && !misfit {
		return nil, nil, err
	}
	now, err := e.readStamps(ctx)
	if err != nil {
		return nil, nil, err
	}
	saved, err := e.savedStamps(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	pending, err := e.unfollowed(ctx, hub, p, tables)
	if err != nil {
		return nil, nil, err
	}
	found := map[string]Trouble{}
	for entity, reason := range pending {
		found[entity] = Trouble{Entity: entity, Reason: reason, Since: time.Now(), Reloads: s.Aside[entity].Reason == ""}
	}
	for _, def := range e.Def.Rules {
		name := rule.TableName(def)
		if saved.lost(name, now) || slices.Contains(tables.absent, name) {
			reason := "table " + name + " was dropped, emptied or replaced, and is not loaded again yet"
			found[def.Entity] = Trouble{Entity: def.Entity, Reason: reason, Since: time.Now(), Reloads: true}
		}
	}
	for entity, why := range e.stallsOf(problems, tables.tiesOf(e.Def.Rules)) {
		found[entity] = Trouble{Entity: entity, Reason: why.reason, Since: time.Now()}
	}
	for _, t := range s.Stalled() {
		if current, still := found[t.Entity]; still && !current.Reloads || s.Aside[t.Entity].Failed {
			found[t.Entity] = t
		}
	}
	var troubles []Trouble
	for _, entity := range slices.Sorted(maps.Keys(found)) {
		troubles = append(troubles, found[entity])
	}
	if misfit {
		return troubles, nil, nil
	}
	return troubles, p.shapes.notes, nil
}

// Ping returns an error if a target that keeps its ledger elsewhere cannot be reached. For any other, State does.
func (e *Engine) Ping(ctx context.Context) error {
	if pinger, ok := e.target.(target.Pinger); ok {
		return pinger.Ping(ctx)
	}
	return nil
}

// Review looks at the target's tables, and acts on what it finds: it stalls entities, lets them catch up, or has them
// loaded again. While nothing changes it reads only the stamps and the hub's shapes. After it the state may be stale.
func (e *Engine) Review(ctx context.Context, from State) error {
	now, err := e.readStamps(ctx)
	if err != nil {
		return err
	}
	seen := &reviewed{generation: from.Generation, stamps: now}
	last := e.reviewed.Load()
	current := e.plan.Load()
	if current != nil && e.hasNewShapes(ctx, current) {
		e.InvalidatePlan()
		current = nil
	}
	inShape := current != nil && !current.shapes.isDue(from) && len(from.Refill) == 0
	if inShape && len(current.stalls) == 0 && len(from.Stalled()) == 0 && reflect.DeepEqual(last, seen) {
		return nil
	}
	e.reviewed.Store(nil)
	if current != nil && (len(current.stalls) > 0 || !reflect.DeepEqual(current.stamps, now)) {
		e.InvalidatePlan()
	}
	st, err := e.begin(ctx, from)
	if err != nil {
		return err
	}
	now = st.plan.stamps // a table may have been created
	saved, err := e.savedStamps(ctx, from)
	if err != nil {
		return err
	}
	if err := st.endStalls(ctx); err != nil {
		return err
	}
	next, lost := st.compareStamps(saved, now)
	lost = append(lost, st.takeRefill()...)
	if err := st.reloadLost(ctx, lost); err != nil {
		return err
	}
	reshaped := st.state.Shapes != from.Shapes || len(st.state.Refill) != len(from.Refill)
	if len(lost) > 0 || reshaped || !maps.Equal(st.state.Aside, from.Aside) {
		if _, err := st.run(ctx, func() {}); err != nil {
			return err
		}
		st.state.Step++
	}
	// The stamps are saved in a later step, since a target without transactions might keep them and lose the reload.
	tieEntries, err := st.changedTies(ctx)
	if err != nil {
		return err
	}
	ruleEntries, err := st.changedRules(ctx)
	if err != nil {
		return err
	}
	others := append(tieEntries, ruleEntries...)
	if !reflect.DeepEqual(next, saved) || len(others) > 0 {
		if err := st.saveStamps(ctx, next, others); err != nil {
			return err
		}
	}
	e.reviewed.Store(&reviewed{generation: from.Generation, stamps: now})
	return nil
}

// endStalls lets the entities catch up whose trouble is over.
func (st *step) endStalls(ctx context.Context) error {
	for entity, a := range st.state.Aside {
		_, stalls := st.plan.stalls[entity]
		_, waits := st.plan.stalls[a.TiedTo] // a process that never saw the missing table does not know the tie
		if a.Reason != "" && !a.Failed && !stalls && !waits {
			st.state.setStall(entity, stall{})
		}
	}
	return st.retryFailed(ctx)
}

// compareStamps returns the stamps to save, and the entities whose tables have lost rows. An entity that the plan
// leaves out keeps its saved stamps, to be compared when it is back.
func (st *step) compareStamps(saved, now stamps) (next stamps, lost []string) {
	next = stamps{}
	for _, def := range st.engine.Def.Rules {
		name, source := rule.TableName(def), now
		if _, stalls := st.plan.stalls[def.Entity]; stalls {
			source = saved
		} else if saved.lost(name, now) && !slices.Contains(lost, def.Entity) {
			lost = append(lost, def.Entity)
		}
		if stamp, exists := source[name]; exists {
			next[name] = stamp
		}
	}
	return next, lost
}

// lost reports whether rows that were written to a table may be gone.
func (saved stamps) lost(table string, now stamps) bool {
	was, known := saved[table]
	return known && now[table].Replaces(was)
}

func (e *Engine) readStamps(ctx context.Context) (stamps, error) {
	stamper, ok := e.target.(target.Stamper)
	if !ok {
		return stamps{}, nil
	}
	names := make([]string, len(e.Def.Rules))
	for i, def := range e.Def.Rules {
		names[i] = rule.TableName(def)
	}
	slices.Sort(names)
	return stamper.Stamps(ctx, slices.Compact(names))
}

func (e *Engine) savedStamps(ctx context.Context, s State) (stamps, error) {
	saved := stamps{}
	if _, ok := e.target.(target.Stamper); !ok || s.Outdated {
		return saved, nil
	}
	entries, _, err := e.target.LedgerEntries(ctx, s.ledger, stampNamespace, "", 1)
	if err != nil || len(entries) == 0 {
		return saved, err
	}
	if json.Unmarshal(entries[0].Value, &saved) != nil {
		return nil, errDamaged
	}
	return saved, nil
}

func (st *step) saveStamps(ctx context.Context, next stamps, others []target.LedgerEntry) error {
	value, err := json.Marshal(next)
	if err != nil {
		return err
	}
	st.ledgerEntries = append(others, target.LedgerEntry{Namespace: stampNamespace, Key: stampKey, Value: value})
	_, err = st.run(ctx, func() {})
	return err
}
