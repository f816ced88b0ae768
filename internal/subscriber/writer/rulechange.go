package writer

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/store"
)

// reloadChanged moves a ledger to the engine's rules, and loads only the entities whose rules are new or changed.
// It does nothing, and reports false, if all must be loaded.
func (e *Engine) reloadChanged(ctx context.Context, from State) (done bool, err error) {
	if from.Rules == "" || from.Rules == e.fingerprint || from.Cursor == "" || !e.ownsLedger(from) {
		return false, nil
	}
	loaded, err := e.loadedRules(ctx, from)
	if err != nil {
		return false, err
	}
	from.Rules = e.fingerprint
	from.Outdated = false
	st, err := e.begin(ctx, from)
	if err != nil {
		return false, err
	}
	changed := st.changedEntities(loaded)
	if len(changed) == len(st.plan.view) {
		return false, nil
	}
	st.dropEntities(loaded)
	if err := st.moveCursors(ctx, loaded.View); err != nil {
		return false, err
	}
	st.noteEventView(loaded)
	// A load brings no events, so new rules for those apply from the cursor on.
	changed = slices.DeleteFunc(changed, func(entity string) bool { return st.plan.events[entity] })
	if err := st.loadChanged(ctx, changed); err != nil {
		return false, err
	}
	st.ledgerEntries, err = st.changedRules(ctx)
	if err != nil {
		return false, err
	}
	st.state.RulesChanged = true
	if st.state.Parked > 0 { // parked events meet their new rules, and the records of a removed rule are dropped
		st.state.Retry = Schedule{At: time.Now(), Urgent: true}
	}
	_, err = st.run(ctx, func() {})
	return true, err
}

// changedEntities returns the entities whose rules are not the loaded ones, and those that write a table with one of them.
func (st *step) changedEntities(loaded loadedRules) []string {
	changed := map[string]bool{}
	for entity, current := range entityFingerprints(st.engine.Def) {
		changed[entity] = current != loaded.Entities[entity]
	}
	sharing := map[string]bool{} // rules may spell one table's name in two ways, which the fingerprints do not show
	for _, t := range st.plan.tables {
		writers := slices.Collect(maps.Keys(t.shares))
		if slices.ContainsFunc(writers, func(entity string) bool { return changed[entity] && loaded.Entities[entity] == "" }) {
			for _, entity := range writers {
				sharing[entity] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(st.plan.view), func(entity string) bool { return !changed[entity] && !sharing[entity] })
}

// dropEntities ends the progress of the entities that have lost their rules. Their rows stay.
func (st *step) dropEntities(loaded loadedRules) {
	dropped := slices.DeleteFunc(slices.Clone(loaded.View), func(entity string) bool { return slices.Contains(st.plan.view, entity) })
	st.state.Aside = maps.Clone(st.state.Aside)
	for _, entity := range dropped {
		delete(st.state.Aside, entity)
	}
	if len(dropped) > 0 && len(st.state.Shared) > 0 { // their claims on shared rows end with their generation
		st.state.countReloads(dropped)
	}
}

// loadChanged starts the loads. An entity that the ledger has no record of needs no new generation, so it adds nothing
// to the checkpoint, and needs a sweep only where a first load does.
func (st *step) loadChanged(ctx context.Context, entities []string) error {
	if err := st.reloadLost(ctx, entities); err != nil {
		return err
	}
	st.state.Aside = maps.Clone(st.state.Aside)
	st.state.Reloads = maps.Clone(st.state.Reloads)
	for _, entity := range entities {
		written, _, err := st.engine.target.LedgerEntries(ctx, st.state.ledger, recordNamespace(entity), "", 1)
		if err != nil {
			return err
		}
		if len(written) > 0 {
			continue
		}
		delete(st.state.Reloads, entity)
		a := st.state.Aside[entity]
		a.Unswept = !st.engine.Atomic()
		st.state.Aside[entity] = a
	}
	return nil
}

// noteEventView records that the subscriber reads other events from its cursor on.
func (st *step) noteEventView(loaded loadedRules) {
	next := EventView{Entities: st.eventEntities()}
	if slices.Equal(next.Entities, loaded.Events) {
		return
	}
	if len(next.Entities) > 0 {
		next.Scope = st.engine.Def.Scope
	}
	at, _ := wire.ParseCursor(st.state.Cursor)
	next.After = store.ScanTime(at.BatchID).UnixMilli()
	st.state.EventViews = st.state.EventViews.with(next)
}

// viewChange is a change of the entities that a subscriber reads, with the Grant that the hub puts in the cursors of each view.
type viewChange struct {
	from, to           []string
	fromGrant, toGrant string
}

// moveCursors makes the state's cursors, which were made for an earlier view, valid for the plan's.
// One that cannot be moved is left for the hub to refuse, which makes its entities load again.
func (st *step) moveCursors(ctx context.Context, earlier []string) (err error) {
	change := viewChange{from: earlier, to: st.plan.view}
	if slices.Equal(change.from, change.to) {
		return nil
	}
	// The new view is asked first. Should the grant change in between, the earlier view's answer then matches no cursor.
	change.toGrant, err = st.grantOf(ctx, change.to)
	if err != nil {
		return err
	}
	offered := slices.DeleteFunc(slices.Clone(earlier), func(entity string) bool {
		return !slices.ContainsFunc(st.plan.hub.Schemas, func(s wire.Schema) bool { return s.Entity == entity })
	})
	change.fromGrant, err = st.grantOf(ctx, offered)
	if err != nil {
		return err
	}
	st.state.Cursor = change.move(st.state.Cursor)
	st.state.Aside = maps.Clone(st.state.Aside)
	for entity, a := range st.state.Aside {
		a.Cursor = change.move(a.Cursor)
		st.state.Aside[entity] = a
	}
	return nil
}

func (st *step) grantOf(ctx context.Context, entities []string) (string, error) {
	view := wire.View{Scope: st.engine.Def.Scope, Entities: entities}
	head, err := st.engine.Feed.Page(ctx, wire.Query{View: view, Since: time.Now().AddDate(1, 0, 0), Limit: 1})
	if err != nil {
		return "", err
	}
	cursor, err := wire.ParseCursor(head.Cursor)
	return cursor.Grant, err
}

// move returns a cursor for the new view. A load goes on at the first entity that it has not finished, and so may repeat some.
func (c viewChange) move(text string) string {
	cursor, err := wire.ParseCursor(text)
	if err != nil || cursor.Grant != c.fromGrant {
		return text
	}
	cursor.Grant = c.toGrant
	load := cursor.Load
	if load == nil || load.Order != wire.LoadOrder(c.from) {
		return cursor.String()
	}
	load.Order = wire.LoadOrder(c.to)
	if _, pending := load.PendingEvents(); pending {
		return cursor.String()
	}
	unfinished := c.from[min(load.Entity, len(c.from)):]
	load.Entity = slices.IndexFunc(c.to, func(entity string) bool { return slices.Contains(unfinished, entity) })
	if load.Entity < 0 || c.to[load.Entity] != unfinished[0] {
		load.Scope, load.Key = "", ""
	}
	if load.Entity < 0 {
		load.Entity = len(c.to)
	}
	return cursor.String()
}
