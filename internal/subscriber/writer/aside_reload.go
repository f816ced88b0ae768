package writer

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// ReloadEntities makes the subscriber load some entities afresh and then sweep them, while the others flow.
func (e *Engine) ReloadEntities(ctx context.Context, from State, entities []string) error {
	st, err := e.begin(ctx, from)
	if err != nil {
		return err
	}
	if err := st.reloadEntities(ctx, entities); err != nil {
		return err
	}
	_, err = st.run(ctx, func() {})
	return err
}

func (st *step) reloadEntities(ctx context.Context, entities []string) error {
	st.state.countReloads(entities)
	return st.restartAside(ctx, entities)
}

// countReloads starts a new generation of some entities.
func (s *State) countReloads(entities []string) {
	reloads := map[string]int{}
	maps.Copy(reloads, s.Reloads)
	for _, entity := range entities {
		reloads[entity]++
	}
	s.Reloads = reloads
	s.LoadStarted = time.Now().UnixMilli()
}

// reloadLost loads the entities again whose tables may have lost rows. Nobody has asked for that, so the target must get
// every change as it would have without it: a parent removed before its children have moved, or a changed key taken for a
// removal, would run ON DELETE actions. So the load skips none of the log, and tied entities read the log along with it.
func (st *step) reloadLost(ctx context.Context, lost []string) error {
	done := map[string]bool{}
	for _, entity := range lost {
		if done[entity] {
			continue
		}
		group := st.plan.ties.group(entity)
		for _, other := range group {
			done[other] = true
		}
		cursor, ok := st.loadInPlace(group)
		if !ok {
			if err := st.reloadEntities(ctx, group); err != nil {
				return err
			}
			continue
		}
		for _, other := range group {
			st.joinLoad(other, cursor, slices.Contains(lost, other))
		}
	}
	return nil
}

// joinLoad sets an entity aside at the cursor of a load. It needs the load's records if it is lost or was loading already.
// An entity of events is never Intact, because a hub that refuses the cursor first sends the unread events as a load.
func (st *step) joinLoad(entity, cursor string, lost bool) {
	a := st.state.progressOf(entity)
	needsRecords := lost || a.Loading && !a.Intact
	a.Intact = !needsRecords && !st.plan.events[entity]
	a.Cursor = cursor
	a.Loading = true
	if lost {
		a.Unswept = true
		st.state.countReloads([]string{entity})
	}
	st.state.setAside(entity, a)
}

// loadInPlace returns the cursor of a load that begins where some entities are in the log. There is none if they are
// not at one place, or have yet to read events from before it.
func (st *step) loadInPlace(entities []string) (cursor string, ok bool) {
	at := st.state.progressOf(entities[0]).Cursor
	if slices.ContainsFunc(entities, func(entity string) bool { return st.state.progressOf(entity).Cursor != at }) {
		return "", false
	}
	start, err := wire.ParseCursor(at)
	if err != nil || start.EventPosition() < wire.EventSeqAfter(start.Passed()) {
		return "", false
	}
	start.Load = &wire.Load{Since: -1, Order: wire.LoadOrder(st.plan.view)}
	return start.String(), true
}

// reloadAside gives the entities that are set aside their part in a load of all. Each keeps its place among the events.
func (st *step) reloadAside(ctx context.Context, from State) error {
	aside := st.state.Aside
	st.state.Aside = nil
	var earlier []string
	for entity, a := range aside {
		if !slices.Contains(st.plan.view, entity) { // it has lost its rules
			continue
		}
		if from.isAside(entity) {
			st.state.setAside(entity, a)
			earlier = append(earlier, entity)
		} else {
			st.state.setStall(entity, st.plan.stalls[entity])
		}
	}
	return st.restartAside(ctx, earlier)
}

// restartAside sets entities aside at the start of a load. Those that had one cursor get one again, and so load together.
func (st *step) restartAside(ctx context.Context, entities []string) error {
	restarts := map[string]string{}
	for _, entity := range entities {
		a := st.state.progressOf(entity)
		if _, known := restarts[a.Cursor]; !known {
			cursor, err := st.loadCursor(ctx, a.Cursor, false)
			if err != nil {
				return err
			}
			restarts[a.Cursor] = cursor
		}
		a.Cursor = restarts[a.Cursor]
		a.Batch = 0
		a.Loading = true
		a.Unswept = true
		a.Intact = false
		st.state.setAside(entity, a)
	}
	return nil
}
