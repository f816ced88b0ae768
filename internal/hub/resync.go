package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// ErrNoEntity says that a resync or an audit was asked of an unknown entity.
var ErrNoEntity = errors.New("nothing to read again")

// Resync makes ordinary batches read entities again, all of them if none is named, and publish
// what differs. A first load is the same operation.
func (h *Hub) Resync(ctx context.Context, names []string) error {
	_, catalog, err := h.Current(ctx)
	if err != nil {
		return err
	}
	entities := slices.Clone(catalog.Entities)
	if len(names) > 0 {
		entities = nil
	}
	for _, name := range names {
		e, err := catalog.Entity(name)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrNoEntity, err)
		}
		entities = append(entities, e.Entity)
	}
	for i, e := range entities {
		current, err := h.source.Describe(ctx, e.Entity)
		if err != nil {
			continue // the count of rows serves only to show progress
		}
		entities[i].Rows = current.Rows
	}
	return h.site.Entities().Resync(ctx, entities)
}

// resyncProgress is how far a resync has come. It goes through the published keys first, to find what
// the source has lost, and then through the source's.
type resyncProgress struct {
	Published string   `json:"published,omitzero"` // the last published key that was read
	InSource  bool     `json:"in_source,omitzero"` // the published keys are done
	Source    wire.Key `json:"source,omitzero"`    // the last of the source's keys that was read

	Paced      bool  `json:"paced,omitzero"`       // changes asked for it, and may do so again at any rate
	ReadMicros int64 `json:"read_micros,omitzero"` // the time that its pages have taken to read
}

// readWithResync is read, with a resync's next page too. It reports whether that was the last, and leaves the progress in at.
func (sc *scanner) readWithResync(
	ctx context.Context, changed *changedRecords, resync *store.Pending, at *resyncProgress,
) (read entityRecords, unread []source.Change, finished bool, err error) {
	if len(resync.Body) > 0 {
		if err := json.Unmarshal(resync.Body, at); err != nil {
			return read, nil, false, err
		}
	}
	ranges := sc.rangeReader(changed.entity)
	inSource := 0
	if ranges == nil {
		inSource, finished, err = sc.nextKeys(ctx, changed, at)
	} else {
		err = sc.nextPublishedKeys(ctx, changed, at)
	}
	if err != nil {
		return read, nil, false, err
	}
	read, unread, err = sc.read(ctx, changed)
	if err != nil {
		return read, nil, false, err
	}
	if ranges != nil {
		inSource, finished, err = sc.readRange(ctx, ranges, changed, at, &read)
	}
	resync.Size += int64(inSource)
	return read, unread, finished, err
}

// rest holds back the next resync that changes ask for, so that such resyncs read the source for a bounded share of the time.
func (sc *scanner) rest(e *Entity, finished resyncProgress) {
	if !finished.Paced || sc.hub.limits.Rest == 0 {
		return
	}
	if sc.stage.Pending.Rests == nil {
		sc.stage.Pending.Rests = map[int32]time.Duration{}
	}
	sc.stage.Pending.Rests[e.ID] = time.Duration(finished.ReadMicros) * time.Microsecond * time.Duration(sc.hub.limits.Rest)
}

// nextKeys adds the keys that follow a resync's or an audit's progress, and moves that. It returns how many
// came from the source, and whether they were the last.
func (sc *scanner) nextKeys(ctx context.Context, changed *changedRecords, at *resyncProgress) (inSource int, finished bool, err error) {
	if err := sc.nextPublishedKeys(ctx, changed, at); err != nil {
		return 0, false, err
	}
	if !at.InSource || sc.capacity.deferred <= 0 {
		return 0, false, nil
	}
	keys, err := sc.snapshot.Keys(ctx, changed.entity.Entity, at.Source, sc.capacity.deferred)
	if err != nil {
		return 0, false, err
	}
	changed.addKeys(keys)
	if len(keys) > 0 {
		at.Source = keys[len(keys)-1]
	}
	finished = len(keys) < sc.capacity.deferred
	sc.capacity.deferred -= len(keys)
	return len(keys), finished, nil
}

// nextPublishedKeys is the part of nextKeys that takes keys from the record table.
func (sc *scanner) nextPublishedKeys(ctx context.Context, changed *changedRecords, at *resyncProgress) error {
	e := changed.entity
	if at.InSource || sc.capacity.deferred <= 0 {
		return nil
	}
	if sc.uncommitted[e.ID] {
		return errUncommitted
	}
	keys, err := sc.hub.site.Records().Keys(ctx, e.ID, at.Published, sc.capacity.deferred)
	if err != nil {
		return err
	}
	successors, err := sc.hub.successors(ctx, e, keys)
	if err != nil {
		return err
	}
	for _, text := range keys {
		key, err := wire.ParseKey(text)
		if err != nil {
			return err
		}
		if successor := successors[text]; successor != nil {
			changed.add(source.Change{Op: source.Update, Key: successor})
		}
		changed.add(source.Change{Op: source.Update, Key: key})
		at.Published = text
	}
	at.InSource = len(keys) < sc.capacity.deferred
	sc.capacity.deferred -= len(keys)
	return nil
}
