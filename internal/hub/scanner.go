package hub

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// capacity is what a batch can still take.
type capacity struct {
	keys     int // of records that changes to watched tables affect
	deferred int // keys for pending work, such as a resync
	bytes    int
}

// scanner fills one stage from one snapshot.
type scanner struct {
	hub      *Hub
	snapshot source.Snapshot
	head     store.Head
	stage    *stage
	capacity capacity

	tookAll bool // the batch has every change that the snapshot shows, and all the deferred ones that are due

	uncommitted map[int32]bool // in a scan ahead, the entities whose records the previous batch is still writing
}

// task is what a batch has to do for one entity.
type task struct {
	entity *Entity
	fresh  []source.Change // from this scan
	due    []store.Pending // from earlier batches
}

func (sc *scanner) scan(ctx context.Context, catalog *Catalog, changes []source.Change, due []store.Pending) error {
	sc.tookAll = sc.stage.Drained && store.IsAllPending(due, sc.hub.limits.Deferred)
	fresh := map[string][]source.Change{}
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
		if fresh[c.Entity] == nil {
			fresh[c.Entity] = make([]source.Change, 0, counts[c.Entity])
		}
		fresh[c.Entity] = append(fresh[c.Entity], c)
	}
	for entity, events := range early {
		if err := sc.stageEarlyEvents(entity, events); err != nil {
			return err
		}
	}
	pending := map[int32][]store.Pending{}
	for _, p := range due {
		pending[p.Entity] = append(pending[p.Entity], p)
		if !p.Resync {
			sc.capacity.deferred -= int(p.Size)
		}
	}
	// Entities with live changes go first, so that a load cannot use up their bytes.
	var live, others []task
	for _, e := range catalog.Entities {
		entity := catalog.byName[e.Name]
		t := task{entity: entity, fresh: fresh[e.Name], due: pending[entity.ID]}
		switch {
		case len(t.fresh) > 0:
			live = append(live, t)
		case len(t.due) > 0:
			others = append(others, t)
		}
	}
	for _, t := range append(live, others...) {
		if err := sc.runOrDefer(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// runOrDefer does a task, or defers all of it if its entity is paused or broken.
func (sc *scanner) runOrDefer(ctx context.Context, t task) error {
	if !slices.Contains(sc.head.Suspended, t.entity.ID) {
		before := sc.capacity
		err := sc.run(ctx, t)
		broken, isBroken := errors.AsType[*source.BrokenError](err)
		if !isBroken {
			return err
		}
		sc.stage.Pending.Broken[t.entity.ID] = broken.Reason
		sc.capacity = before
	}
	return sc.deferChanges(t.entity, sc.head.Batch+1, t.fresh)
}

// work is a task's changes, fresh and deferred, with the state of its entity's resync.
type work struct {
	changes []source.Change
	done    []int64 // the ids of the pending work that this batch finishes
	since   int64   // the batch that deferred the oldest of the changes

	resync       *store.Pending
	again        *store.Pending // the resync that waits its turn
	keylessSince int64          // as since, for the changes that can ask for a resync
}

func (sc *scanner) gather(t task) (*work, error) {
	w := &work{since: sc.head.Batch + 1, keylessSince: sc.head.Batch + 1}
	for _, p := range t.due {
		switch {
		case p.Resync:
			w.resync = &p
		case p.Again:
			w.again = &p
		default:
			var earlier []source.Change
			if err := json.Unmarshal(p.Body, &earlier); err != nil {
				return nil, err
			}
			w.changes = append(w.changes, earlier...)
			w.done = append(w.done, p.ID)
			w.since = min(w.since, p.Since)
			if slices.ContainsFunc(earlier, func(c source.Change) bool { return c.Key == nil }) {
				w.keylessSince = min(w.keylessSince, p.Since)
			}
		}
	}
	if len(w.changes) == 0 {
		w.changes = t.fresh
	} else {
		w.changes = append(w.changes, t.fresh...)
	}
	return w, nil
}

// takeResyncs marks the entity's resyncs as done, and returns the batch that deferred the oldest work that they stood for.
func (w *work) takeResyncs() (since int64) {
	since = w.keylessSince
	for _, p := range []*store.Pending{w.resync, w.again} {
		if p != nil {
			w.done = append(w.done, p.ID)
			since = min(since, p.Since)
		}
	}
	return since
}

// run resolves a task's changes to records, and reads them. It writes to the stage only after its last query
// of the source, so an entity that turns out to be broken leaves nothing half done.
func (sc *scanner) run(ctx context.Context, t task) error {
	w, err := sc.gather(t)
	if err != nil {
		return err
	}
	update := &sc.stage.Pending
	if t.entity.Events { // events carry their data, so there is nothing to read or to resync
		w.takeResyncs()
		update.Done = append(update.Done, w.done...)
		sc.stageEvents(t.entity, w.changes)
		return nil
	}
	if err := sc.hub.awaitCopy(ctx, t.entity, w.resync); err != nil {
		return err
	}
	// A resync that has begun is not restarted: changes that keep asking for one would keep it from ever finishing.
	resting := slices.Contains(sc.head.Resting, t.entity.ID)
	mayStart := w.resync == nil && !resting || w.resync != nil && len(w.resync.Body) == 0
	changed := newChangedRecords(t.entity, len(w.changes))
	overflow, whole, err := sc.resolve(ctx, changed, w.changes, mayStart)
	if err != nil {
		return err
	}
	starts := mayStart && (whole || w.again != nil)
	var progress resyncProgress
	if starts {
		progress.Paced = w.resync == nil
		since := w.takeResyncs()
		w.resync = &store.Pending{Entity: t.entity.ID, Since: since, Resync: true}
	}
	began := time.Now()
	var (
		read     entityRecords
		unread   []source.Change
		finished bool
	)
	if w.resync == nil {
		read, unread, err = sc.read(ctx, changed)
	} else {
		w.since = min(w.since, w.resync.Since)
		read, unread, finished, err = sc.readWithResync(ctx, changed, w.resync, &progress)
	}
	if err != nil {
		return err
	}
	read.AllNoted = sc.tookAll && w.resync == nil && !resting && len(overflow) == 0
	if w.resync != nil {
		progress.ReadMicros += time.Since(began).Microseconds()
		w.resync.Body, err = json.Marshal(progress)
		if err != nil {
			return err
		}
	}

	switch {
	case finished:
		update.Resynced = append(update.Resynced, w.resync.ID)
		w.done = append(w.done, w.resync.ID)
		sc.rest(t.entity, progress)
	case starts:
		update.Added = append(update.Added, *w.resync)
	case w.resync != nil:
		update.Advanced = append(update.Advanced, *w.resync)
	}
	if whole && !starts {
		update.Added = append(update.Added, store.Pending{Entity: t.entity.ID, Since: w.keylessSince, Again: true})
	}
	update.Done = append(update.Done, w.done...)
	if len(read.Records) > 0 || len(unread) == 0 {
		sc.stage.Entities = append(sc.stage.Entities, read)
		update.Broken[t.entity.ID] = "" // the entity can be read
	}
	return sc.deferChanges(t.entity, w.since, append(unread, overflow...))
}

// resolve notes the records that changes touch. It returns the changes that the batch has no room for,
// and whether the whole entity must be read again. If that may start now, it covers the changes to watched tables.
func (sc *scanner) resolve(
	ctx context.Context, changed *changedRecords, changes []source.Change, mayStart bool,
) (overflow []source.Change, whole bool, err error) {
	e := changed.entity
	watched := map[string][]source.Change{}
	for _, c := range changes {
		switch {
		case c.Event != nil: // left over from when this was an entity of events
		case c.Key != nil:
			changed.add(c)
		case c.Table != "":
			watched[c.Table] = append(watched[c.Table], c)
		default:
			whole = true
		}
	}
	for _, w := range e.Watch {
		if len(watched[w.Table]) == 0 || whole && mayStart {
			continue
		}
		keys, err := sc.snapshot.Lookup(ctx, e.Entity, w.Table, watched[w.Table], sc.hub.limits.FanOut)
		if err != nil || len(keys) >= sc.hub.limits.FanOut {
			return nil, true, err
		}
		// Each change may have one record, whatever the room, so that a backlog of them drains.
		fit := min(len(keys), max(sc.capacity.keys, 0)+len(watched[w.Table]))
		sc.capacity.keys -= fit - len(watched[w.Table])
		changed.addKeys(keys[:fit])
		for _, key := range keys[fit:] {
			overflow = append(overflow, source.Change{Op: source.Update, Key: key})
		}
	}
	return overflow, whole, nil
}

// chunkSize is the number of changes in one row of pending work.
func (sc *scanner) chunkSize() int { return min(1000, sc.hub.limits.Deferred) }

// deferChanges stages changes as pending work for later batches.
func (sc *scanner) deferChanges(e *Entity, since int64, changes []source.Change) error {
	for chunk := range slices.Chunk(changes, sc.chunkSize()) {
		body, err := json.Marshal(chunk)
		if err != nil {
			return err
		}
		pending := store.Pending{Entity: e.ID, Since: since, Size: int64(len(chunk)), Body: body}
		sc.stage.Pending.Added = append(sc.stage.Pending.Added, pending)
	}
	return nil
}
