package hub

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// stageEarlyEvents stages the events of an entity that the hub does not know as an entity of events yet.
func (sc *scanner) stageEarlyEvents(entity string, events []source.Change) error {
	for chunk := range slices.Chunk(events, sc.chunkSize()) {
		body, err := json.Marshal(chunk)
		if err != nil {
			return err
		}
		early := store.EarlyEvents{Entity: entity, Since: sc.head.Batch + 1, Size: int64(len(chunk)), Body: body}
		sc.stage.Early = append(sc.stage.Early, early)
	}
	return nil
}

// stageEvents stages an entity's new events: for this batch, or to wait until they are due.
func (sc *scanner) stageEvents(e *Entity, changes []source.Change) {
	for _, c := range changes {
		if c.Event == nil {
			continue // left over from when this entity was a table
		}
		scope, err := wire.ParseScope(c.Event.Scope)
		if err != nil { // emit refuses such a scope; should one get through, escape it rather than stall
			scope = wire.NewScope(c.Event.Scope)
		}
		ready := c.Event.At
		if c.Event.DeliverAt.After(ready) {
			ready = c.Event.DeliverAt
		}
		event := store.Event{
			Entity: e.ID, Key: c.Key.String(), Scope: scope, MergeKey: c.Event.MergeKey, ReadyAt: ready, DueAt: ready,
			Data: []byte(c.Event.Data), Scheduled: !c.Event.DeliverAt.IsZero(), Expires: c.Event.Expires,
		}
		if event.MergeKey != "" {
			event.DueAt = ready.Add(e.MergeWindow())
		}
		if event.MergeKey != "" || c.Event.DeliverAt.After(sc.stage.At) {
			sc.stage.Pending.Waiting = append(sc.stage.Pending.Waiting, event)
		} else {
			sc.stage.Events = append(sc.stage.Events, event)
		}
	}
}

// Release waits for a time, and then lets the next batch take the waiting events that are due.
func (h *Hub) Release(ctx context.Context, at time.Time) error {
	if err := sleep.For(ctx, time.Until(at)); err != nil {
		return err
	}
	if err := h.site.Events().Release(ctx, time.Now()); err != nil {
		return err
	}
	_, err := h.Head(ctx) // refreshes the cached head, so that Due sees the release at once
	return err
}

// NextRelease returns when the first waiting event is due, and the zero time if none waits.
func (h *Hub) NextRelease(ctx context.Context) (time.Time, error) {
	head, _, err := h.cachedHead(ctx, storePoll)
	if head.NextEvent == nil {
		return time.Time{}, err
	}
	return *head.NextEvent, err
}

// addEvents logs the staged events. Each is also stored in the record table, for consumers that have fallen
// behind the log. First loads leave those rows out.
func (t *transformer) addEvents(ctx context.Context, s *stage) error {
	t.Counts = store.EventTally{}
	for _, event := range s.Pending.Waiting {
		if e := t.catalog.byID[event.Entity]; e != nil && event.ReadyAt.After(s.At) {
			t.Counts.Add(e.Name, event.Scope, store.Scheduled, 1)
		}
	}
	all := slices.Concat(s.Pending.Released, s.Events)
	slices.SortStableFunc(all, func(a, b store.Event) int { return cmp.Compare(a.Entity, b.Entity) })
	for run := range runs(all, func(a, b store.Event) bool { return a.Entity == b.Entity }) {
		if e := t.catalog.byID[run[0].Entity]; e != nil && e.Events {
			if err := t.addEntityEvents(ctx, e, run); err != nil {
				return err
			}
		}
	}
	return nil
}

// addEntityEvents logs one entity's events. It drops the expired ones, and merges those of each window into a digest.
func (t *transformer) addEntityEvents(ctx context.Context, e *Entity, events []store.Event) error {
	var records []store.Record
	var keys []string
	sameWindow := func(a, b store.Event) bool { return a.MergeKey != "" && a.MergeKey == b.MergeKey && a.Scope == b.Scope }
	for group := range runs(events, sameWindow) {
		first := group[0]
		r := store.Record{
			Entity: e.ID, Key: first.Key, Scope: first.Scope, Version: t.tx.Head.Batch + 1,
			Op: wire.Event, Type: source.Insert.Type(e.Code), Schema: e.Schema.ID, Data: first.Data, Expires: first.Expires,
		}
		if e.Expire > 0 {
			r.Expires = first.DueAt.Add(time.Duration(e.Expire))
		}
		if !r.Expires.IsZero() && time.Now().After(r.Expires) {
			t.Counts.Add(e.Name, r.Scope, store.Expired, len(group))
			continue
		}
		if first.MergeKey != "" {
			r.Data = mergeEvents(group)
			t.Counts.Add(e.Name, r.Scope, store.Merged, len(group))
		}
		r.Data = readableJSON(r.Data)
		records = append(records, r)
		keys = append(keys, r.Key)
	}
	stored, err := t.tx.RecordStates(ctx, e.ID, keys)
	if err != nil {
		return err
	}
	var entries []*store.Record
	seen := make(map[string]bool, len(records))
	for i := range records {
		r := &records[i]
		if stored[i] != nil || seen[r.Key] {
			continue // a restore, of this store or of the hub that a relay follows, may bring an event again
		}
		seen[r.Key] = true
		entries = append(entries, r)
		t.Counts.Add(e.Name, r.Scope, store.Published, 1)
	}
	if err := t.addMessages(e, entries); err != nil {
		return err
	}
	for _, r := range entries {
		r.Sequence = wire.EventSeqOf(r.Version, len(t.Records)+1)
		t.Records = append(t.Records, *r)
	}
	return nil
}

// readableJSON returns an event's data in a form that every consumer can read. A database accepts some JSON that
// strict parsers refuse, such as a lone surrogate or a duplicate name.
func readableJSON(data jsontext.Value) jsontext.Value {
	if data.IsValid() && data.Kind() == '{' {
		return data
	}
	text, _ := jsontext.AppendQuote(nil, data)
	return fmt.Appendf(nil, `{"unreadable":%s}`, text)
}

// mergeEvents returns the data of the one event that stands for several.
func mergeEvents(group []store.Event) []byte {
	d := struct {
		MergeKey string           `json:"merge_key"`
		IDs      []string         `json:"ids"`
		Events   []jsontext.Value `json:"events"`
	}{MergeKey: group[0].MergeKey}
	for _, e := range group {
		key, _ := wire.ParseKey(e.Key) // written by Key.String
		d.IDs = append(d.IDs, key...)
		d.Events = append(d.Events, readableJSON(e.Data))
	}
	data, _ := json.Marshal(d, jsontext.AllowInvalidUTF8(true))
	return data
}

// runs yields the stretches of a list in which each item belongs with the one before.
func runs[T any](list []T, together func(a, b T) bool) func(yield func([]T) bool) {
	return func(yield func([]T) bool) {
		for start, end := 0, 1; end <= len(list); end++ {
			if end == len(list) || !together(list[end-1], list[end]) {
				if !yield(list[start:end]) {
					return
				}
				start = end
			}
		}
	}
}
