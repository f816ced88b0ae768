package writer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
)

// Trouble is why an entity cannot be written to its target.
type Trouble struct {
	Entity string
	Reason string
	Since  time.Time

	// Reloads is set by Probe if the table is a new one, which a running subscriber fills without help.
	Reloads bool
}

// Aside is the progress of an entity that does not follow the subscriber's cursor: it is stalled, or catching up.
// Its cursor is one of the subscriber's whole view, so the two can be exchanged.
type Aside struct {
	Cursor  string `json:"cursor"`
	Batch   int64  `json:"batch"`
	Loading bool   `json:"loading,omitzero"`
	Unswept bool   `json:"unswept,omitzero"` // it needs a sweep once it has caught up
	Intact  bool   `json:"intact,omitzero"`  // the load is for a tied entity, and this one takes only the changes that come with it

	Reason string    `json:"reason,omitzero"` // why it is stalled; empty while it catches up
	Since  time.Time `json:"since,omitzero"`
	TiedTo string    `json:"tied_to,omitzero"` // the entity whose trouble it shares
	Failed bool      `json:"failed,omitzero"`  // a write has failed although the rules fit, so only a write shows that it is over
}

// Stalled returns the entities that are set aside because the target cannot take them, by name.
func (s State) Stalled() (troubles []Trouble) {
	for _, entity := range slices.Sorted(maps.Keys(s.Aside)) {
		if a := s.Aside[entity]; a.Reason != "" {
			troubles = append(troubles, Trouble{Entity: entity, Reason: a.Reason, Since: a.Since})
		}
	}
	return troubles
}

// CatchingUp returns the entities that are set aside and no longer stalled, by name.
func (s State) CatchingUp() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Aside)), func(entity string) bool { return s.Aside[entity].Reason != "" })
}

// BatchOf returns the batch up to which the target has an entity.
func (s State) BatchOf(entity string) int64 { return s.progressOf(entity).Batch }

// GenerationOf returns the generation of an entity's latest load.
func (s State) GenerationOf(entity string) int { return s.Generation + s.Reloads[entity] }

// Slowest returns the state as it would be if no entity were further than the slowest. It is not for taking a step.
func (s State) Slowest() State {
	for _, entity := range slices.Sorted(maps.Keys(s.Aside)) {
		a := s.Aside[entity]
		if !s.Loading && (a.Loading || a.Batch < s.Batch) {
			s.Cursor, s.Batch, s.Loading = a.Cursor, a.Batch, a.Loading
		}
	}
	return s
}

func (s State) isAside(entity string) bool {
	_, aside := s.Aside[entity]
	return aside
}

// progressOf returns an entity's progress, whether or not it is set aside.
func (s State) progressOf(entity string) Aside {
	if s.isAside(entity) {
		return s.Aside[entity]
	}
	unswept := s.Sweep != nil && (s.SweepOnly == nil || slices.Contains(s.SweepOnly, entity))
	return Aside{Cursor: s.Cursor, Batch: s.Batch, Loading: s.Loading, Unswept: unswept, Since: time.Now()}
}

// setAside replaces the map, which copies of the state share.
func (s *State) setAside(entity string, a Aside) {
	if known, ok := s.Aside[entity]; ok && known == a {
		return
	}
	aside := map[string]Aside{}
	maps.Copy(aside, s.Aside)
	aside[entity] = a
	s.Aside = aside
}

// stall is why an entity is to be set aside. The zero stall lets it catch up.
type stall struct {
	reason string
	tiedTo string
	failed bool
}

func (s *State) setStall(entity string, why stall) {
	a := s.progressOf(entity)
	if (a.Reason == "") != (why.reason == "") {
		a.Since = time.Now()
	}
	a.Reason, a.TiedTo, a.Failed = why.reason, why.tiedTo, why.failed
	s.setAside(entity, a)
}

// CatchUp applies the next delivery for entities that are set aside and no longer stalled. When that takes them to the
// subscriber's cursor, they follow it again.
func (e *Engine) CatchUp(ctx context.Context, from State) (Result, error) {
	st, err := e.begin(ctx, from)
	if err != nil {
		return Result{}, err
	}
	entities := st.nextToCatchUp()
	if len(entities) == 0 {
		return st.run(ctx, func() {})
	}
	start := st.state.Aside[entities[0]]
	d, err := st.fetchAside(ctx, start.Cursor, entities)
	if errors.Is(err, wire.ErrGone) {
		return Result{}, e.ReloadEntities(ctx, from, entities)
	}
	if err != nil {
		return Result{}, err
	}
	st.reloading = st.reloading || start.Loading
	rejoins := !start.Loading && !d.Loading && !from.Loading && start.Batch <= from.Batch && from.Batch <= d.Batch &&
		epochOf(d.Cursor) == from.epoch() && !slices.ContainsFunc(d.Messages, isLoaded)
	// A delivery may pass the subscriber's cursor. The entities that flow then take the rest of it too, so all end at one batch.
	st.addMessages(d.Messages, func(m wire.Message) bool {
		return st.state.takes(entities, m) || rejoins && m.Batch > from.Batch && !st.state.isAside(m.Entity)
	})
	if rejoins {
		st.state.Cursor = d.Cursor
		st.state.Batch = d.Batch
		st.state.rejoin(entities)
	} else {
		st.state.advanceAside(entities, d)
	}
	return st.run(ctx, func() { st.state.Retry.updateAfter(st, rejoins) })
}

// isLoaded reports whether a message is from a load. Its batch is then the hub's latest, however old its entries are.
// A hub answers with a load, possibly within one delivery, when a cursor is older than its log.
func isLoaded(m wire.Message) bool { return m.BatchID == "" }

// takes reports whether a message is for one of some entities that are set aside.
func (s State) takes(entities []string, m wire.Message) bool {
	if s.Aside[m.Entity].Intact && isLoaded(m) {
		return false
	}
	return slices.Contains(entities, m.Entity)
}

// nextToCatchUp returns the first entity that is catching up, parents first, with the others that are at its cursor.
func (st *step) nextToCatchUp() (entities []string) {
	for _, entity := range st.plan.entities {
		a, aside := st.state.Aside[entity]
		if aside && a.Reason == "" && (entities == nil || a.Cursor == st.state.Aside[entities[0]].Cursor) {
			entities = append(entities, entity)
		}
	}
	return entities
}

// fetchAside reads what follows the cursor of some entities. A load skips the records that none of them needs.
func (st *step) fetchAside(ctx context.Context, cursor string, entities []string) (wire.Delivery, error) {
	loading := slices.DeleteFunc(slices.Clone(entities), func(entity string) bool { return st.state.Aside[entity].Intact })
	view := wire.View{Scope: st.engine.Def.Scope, Entities: st.plan.view}
	fetched, err := client.Fetch(ctx, st.engine.Feed, wire.Query{View: view, Cursor: skipOthers(cursor, view.Entities, loading)})
	return fetched.Delivery, err
}

// skipOthers moves a load's cursor to the next of the wanted entities, unless it is at one.
func skipOthers(text string, view, wanted []string) string {
	cursor, err := wire.ParseCursor(text)
	if err != nil || cursor.Load == nil || cursor.AsksReload() {
		return text
	}
	load := cursor.Load
	if _, pending := load.PendingEvents(); pending {
		return text
	}
	for load.Entity < len(view) && !slices.Contains(wanted, view[load.Entity]) {
		load.Entity++
		load.Scope, load.Key = "", ""
	}
	return cursor.String()
}

func (s *State) advanceAside(entities []string, d wire.Delivery) {
	s.Aside = maps.Clone(s.Aside)
	for _, entity := range entities {
		a := s.Aside[entity]
		a.Cursor, a.Batch, a.Loading = d.Cursor, d.Batch, d.Loading
		a.Intact = a.Intact && d.Loading
		s.Aside[entity] = a
	}
}

// rejoin makes entities follow the subscriber's cursor again, and adds those that need it to the sweep.
func (s *State) rejoin(entities []string) {
	s.Aside = maps.Clone(s.Aside)
	for _, entity := range entities {
		if s.Aside[entity].Unswept {
			if s.Sweep == nil || s.SweepOnly != nil {
				s.SweepOnly = append(slices.Clip(s.SweepOnly), entity)
			}
			s.Sweep = new(Position)
		}
		delete(s.Aside, entity)
	}
}
