package hub

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub/pack"
	"github.com/tidings/tidings/internal/store"
)

// Transformed counts what Transform logged.
type Transformed struct {
	Changes  int  `json:"changes"`
	Entries  int  `json:"entries"`
	Messages int  `json:"messages"`
	Complete bool `json:"complete"`

	// Entities counts the entries by entity. An attempt that finds the batch in the log leaves it out.
	Entities map[string]int `json:"entities,omitempty"`
}

// Transform compares the staged records with those last published and, in one transaction, updates
// the record table and appends the batch to the log. It scans again if this process has no stage.
func (h *Hub) Transform(ctx context.Context, number int64) (result Transformed, err error) {
	s := h.stage.Load()
	if s == nil || s.After.Batch != number-1 || !h.stage.CompareAndSwap(s, nil) {
		s, err = h.scan(ctx, number)
	}
	if err == nil {
		result, err = h.log(ctx, s)
	}
	if errors.Is(err, store.ErrPassed) {
		b, err := h.logged(ctx, number)
		return Transformed{Changes: b.Changes, Entries: b.Entries, Messages: b.Messages, Complete: b.Complete}, err
	}
	if err != nil {
		return result, err
	}
	_, err = h.Head(ctx) // wakes those who wait for this batch
	return result, err
}

func (h *Hub) log(ctx context.Context, s *stage) (result Transformed, err error) {
	var made outbound
	err = h.site.Log().Append(ctx, s.After, func(l *store.BatchTx) (*store.Outcome, error) {
		catalog, err := h.Catalog(ctx, l.Head)
		if err != nil {
			return nil, err
		}
		t := transformer{log: l, catalog: catalog, Outcome: store.Outcome{
			ID: s.ID, Epoch: l.Head.Epoch, Position: s.Position, ScannedAt: s.At, Changes: s.Changes, Drained: s.Drained,
			Receipts: map[int32][]byte{},
		}}
		if s.Rewound {
			t.Epoch = store.NewID()
		}
		result, err = t.transform(ctx, s)
		made = outbound{t.ID, t.Messages, t.Markers}
		return &t.Outcome, err
	})
	if err == nil {
		h.fresh.Store(&made)
	}
	return result, err
}

// logged returns a batch that an earlier attempt has made, or else store.ErrPassed.
func (h *Hub) logged(ctx context.Context, number int64) (store.Batch, error) {
	b, err := h.site.Log().Batch(ctx, number)
	if errors.Is(err, wire.ErrNotFound) {
		err = store.ErrPassed
	}
	return b, err
}

// transformer builds the outcome of one batch.
type transformer struct {
	store.Outcome
	log      *store.BatchTx
	catalog  *Catalog
	troubled []int32
}

func (t *transformer) transform(ctx context.Context, s *stage) (Transformed, error) {
	if err := t.log.KeepEarly(ctx, s.Early, t.catalog.Entities); err != nil {
		return Transformed{}, err
	}
	complete, troubled, err := t.log.Settle(ctx, s.Owed, s.Drained)
	if err != nil {
		return Transformed{}, err
	}
	t.troubled = troubled
	for _, r := range s.Readings {
		if e := t.catalog.byID[r.Entity]; e != nil { // unless a revision has dropped it since the scan
			if err := t.entity(ctx, e, r); err != nil {
				return Transformed{}, err
			}
		}
	}
	if err = t.events(ctx, s); err == nil {
		err = t.mark(ctx, complete)
	}
	result := Transformed{Changes: s.Changes, Entries: t.Entries(), Messages: len(t.Messages), Complete: complete, Entities: map[string]int{}}
	for _, m := range t.Messages {
		result.Entities[m.Entity] += m.Entries
	}
	return result, err
}

func (t *transformer) entity(ctx context.Context, e *Entity, read reading) error {
	keys := make([]string, len(read.Records))
	for i, r := range read.Records {
		keys[i] = r.Key
	}
	held, err := t.log.Held(ctx, e.ID, keys)
	if err != nil {
		return err
	}
	number, first := t.log.Head.Batch+1, len(t.Records)
	verdicts := store.Verdicts{Entity: e.ID, Read: keys}
	t.Records = slices.Grow(t.Records, len(keys))
	for i, r := range read.Records {
		base := store.Record{Entity: e.ID, Version: number, Schema: read.Schema}
		if r.Problem != "" {
			verdicts.Faulty, verdicts.Reasons = append(verdicts.Faulty, r.Key), append(verdicts.Reasons, r.Problem)
			t.Records = appendRetraction(t.Records, base, e.Code, r, held[i])
			continue
		}
		t.Records = appendDiff(t.Records, base, e.Code, r, held[i])
	}
	if len(verdicts.Faulty) > 0 || slices.Contains(t.troubled, e.ID) {
		t.Verdicts = append(t.Verdicts, verdicts)
	}
	if len(read.Receipts) > 0 {
		if t.Receipts[e.ID], err = json.Marshal(read.Receipts); err != nil {
			return err
		}
	}

	entries := make([]*store.Record, len(t.Records)-first)
	for i := range entries {
		entries[i] = &t.Records[first+i]
	}
	return t.send(e, entries)
}

// send packs an entity's entries into the batch's messages, keeping their order within each scope.
func (t *transformer) send(e *Entity, entries []*store.Record) error {
	byScope := map[wire.Scope][]*store.Record{}
	for _, r := range entries {
		if byScope[r.Scope] = append(byScope[r.Scope], r); len(r.Data)+len(r.Old) > pack.MaxInline {
			if err := t.refer(r); err != nil {
				return err
			}
		}
	}
	entries = make([]*store.Record, 0, len(entries))
	for _, scope := range slices.Sorted(maps.Keys(byScope)) {
		entries = append(entries, byScope[scope]...)
	}
	t.Messages = append(t.Messages, pack.Messages(wire.Header{
		V: wire.Version, Hub: t.catalog.Name, Epoch: t.Epoch, Batch: t.log.Head.Batch + 1, BatchID: t.ID, Part: len(t.Messages) + 1, Entity: e.Name,
	}, entries)...)
	return nil
}

// refer moves an entry's body out of line.
func (t *transformer) refer(r *store.Record) error {
	body, err := json.Marshal(wire.Body{Data: r.Data, Old: r.Old})
	r.Ref, r.RefBytes, r.Data, r.Old = wire.LargePath+store.NewID()+store.NewID(), len(body), nil, nil
	t.Large = append(t.Large, store.Large{Ref: r.Ref, Entity: r.Entity, Key: r.Key, Scope: r.Scope, Body: body})
	return err
}
