package hub

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// room is what a batch can still take.
type room struct {
	keys     int // of records that watched tables touch
	deferred int // keys for the sake of earlier batches
	bytes    int
}

// scanner fills one stage from one snapshot.
type scanner struct {
	hub      *Hub
	snapshot source.Snapshot
	head     store.Head
	stage    *stage
	room     room
}

// task is what a batch has to do for one entity.
type task struct {
	entity *Entity
	fresh  []source.Change
	due    []store.Pending
}

func (sc *scanner) scan(ctx context.Context, catalog *Catalog, changes []source.Change, due []store.Pending) error {
	fresh, owed := map[string][]source.Change{}, map[int32][]store.Pending{}
	counts := map[string]int{}
	for _, c := range changes {
		counts[c.Entity]++
	}
	early := map[string][]source.Change{}
	for _, c := range changes {
		if e := catalog.byName[c.Entity]; c.Event != nil && (e == nil || !e.Events) {
			early[c.Entity] = append(early[c.Entity], c)
			continue
		}
		fresh[c.Entity] = append(slices.Grow(fresh[c.Entity], counts[c.Entity]-len(fresh[c.Entity])), c)
	}
	for entity, events := range early {
		if err := sc.keepEarly(entity, events); err != nil {
			return err
		}
	}
	for _, p := range due {
		if owed[p.Entity] = append(owed[p.Entity], p); !p.Resync {
			sc.room.deferred -= int(p.Size)
		}
	}
	// Entities with live changes go first, so that a load cannot use up their bytes.
	var live, others []task
	for _, e := range catalog.Entities {
		entity := catalog.byName[e.Name]
		switch t := (task{entity, fresh[e.Name], owed[entity.ID]}); {
		case len(t.fresh) > 0:
			live = append(live, t)
		case len(t.due) > 0:
			others = append(others, t)
		}
	}
	for _, t := range append(live, others...) {
		if err := sc.attempt(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// attempt does a task, or puts it off whole if its entity is paused or broken.
func (sc *scanner) attempt(ctx context.Context, t task) error {
	if !slices.Contains(sc.head.Resting, t.entity.ID) {
		before := sc.room
		err := sc.do(ctx, t)
		broken, isBroken := errors.AsType[*source.BrokenError](err)
		if !isBroken {
			return err
		}
		sc.stage.Owed.Broken[t.entity.ID], sc.room = broken.Reason, before
	}
	return sc.putOff(t.entity, sc.head.Batch+1, t.fresh)
}

// do touches the stage only once nothing can break any more.
func (sc *scanner) do(ctx context.Context, t task) error {
	var (
		changes []source.Change
		done    []int64
		resync  *store.Pending
		since   = sc.head.Batch + 1
	)
	for _, p := range t.due {
		if p.Resync {
			resync = &p
			continue
		}
		var earlier []source.Change
		if err := json.Unmarshal(p.Body, &earlier); err != nil {
			return err
		}
		changes, done, since = append(changes, earlier...), append(done, p.ID), min(since, p.Since)
	}
	if len(changes) == 0 {
		changes = t.fresh
	} else {
		changes = append(changes, t.fresh...)
	}
	if t.entity.Events { // there is nothing to read, or to read again
		if resync != nil {
			done = append(done, resync.ID)
		}
		sc.stage.Owed.Done = append(sc.stage.Owed.Done, done...)
		sc.takeEvents(t.entity, changes)
		return nil
	}
	touched := newTouches(t.entity, len(changes))
	overflow, whole, err := sc.resolve(ctx, touched, changes)
	if err != nil {
		return err
	}
	if whole {
		if resync != nil {
			done, since = append(done, resync.ID), min(since, resync.Since)
		}
		resync = &store.Pending{Entity: t.entity.ID, Since: since, Resync: true}
	}
	finished := false
	if resync != nil {
		since = min(since, resync.Since)
		if finished, err = sc.advance(ctx, touched, resync); err != nil {
			return err
		}
	}
	read, unread, err := sc.read(ctx, touched)
	if err != nil {
		return err
	}

	owed := &sc.stage.Owed
	switch {
	case finished:
		done = append(done, resync.ID)
	case whole:
		owed.Added = append(owed.Added, *resync)
	case resync != nil:
		owed.Advanced = append(owed.Advanced, *resync)
	}
	if owed.Done = append(owed.Done, done...); len(read.Records) > 0 || len(unread) == 0 {
		sc.stage.Readings, owed.Broken[t.entity.ID] = append(sc.stage.Readings, read), ""
	}
	return sc.putOff(t.entity, since, append(unread, overflow...))
}

// resolve notes the records that changes touch. It returns those that the batch has no room for,
// and whether the whole entity must be read again.
func (sc *scanner) resolve(ctx context.Context, touched *touches, changes []source.Change) (overflow []source.Change, whole bool, err error) {
	e, watched := touched.entity, map[string][]source.Change{}
	for _, c := range changes {
		switch {
		case c.Event != nil: // from when the name was that of events
		case c.Key != nil:
			touched.add(c)
		case c.Table != "":
			watched[c.Table] = append(watched[c.Table], c)
		default:
			whole = true
		}
	}
	for _, w := range e.Watch {
		if len(watched[w.Table]) == 0 || whole {
			continue
		}
		keys, err := sc.snapshot.Lookup(ctx, e.Entity, w.Table, watched[w.Table], sc.hub.limits.FanOut)
		if err != nil || len(keys) >= sc.hub.limits.FanOut {
			return nil, true, err
		}
		// Each change may have one record, whatever the room, so that a backlog of them drains.
		fit := min(len(keys), max(sc.room.keys, 0)+len(watched[w.Table]))
		sc.room.keys -= fit - len(watched[w.Table])
		touched.addKeys(keys[:fit])
		for _, key := range keys[fit:] {
			overflow = append(overflow, source.Change{Op: source.Update, Key: key})
		}
	}
	return overflow, whole, nil
}

// chunkSize is the number of changes that are set aside together.
func (sc *scanner) chunkSize() int { return min(1000, sc.hub.limits.Deferred) }

// putOff sets changes aside for later batches.
func (sc *scanner) putOff(e *Entity, since int64, changes []source.Change) error {
	for chunk := range slices.Chunk(changes, sc.chunkSize()) {
		body, err := json.Marshal(chunk)
		if err != nil {
			return err
		}
		sc.stage.Owed.Added = append(sc.stage.Owed.Added, store.Pending{Entity: e.ID, Since: since, Size: int64(len(chunk)), Body: body})
	}
	return nil
}
