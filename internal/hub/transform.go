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
func (h *Hub) Transform(ctx context.Context, number int64) (Transformed, error) {
	result, err := h.transform(ctx, number)
	if errors.Is(err, store.ErrNotNextBatch) {
		b, err := h.loggedBatch(ctx, number)
		return Transformed{Changes: b.Changes, Entries: b.Entries, Messages: b.Messages, Complete: b.Complete}, err
	}
	if err != nil {
		return result, err
	}
	_, err = h.Head(ctx) // reading the new head wakes those who wait for this batch
	return result, err
}

// transform fails with store.ErrNotNextBatch unless the batch is the next.
func (h *Hub) transform(ctx context.Context, number int64) (Transformed, error) {
	if s := h.takeStage(number); s != nil {
		return h.appendBatch(ctx, s)
	}
	s, err := h.scan(ctx, number)
	if err != nil {
		return Transformed{}, err
	}
	return h.appendBatch(ctx, s)
}

// errRevised says that a catalog is older than the revision that a batch is made under.
var errRevised = errors.New("a revision was applied meanwhile")

// appendBatch commits a stage as the next batch. The catalog is read outside the transaction: hubs that each held one of the
// store's connections while they waited for another could use up the pool.
func (h *Hub) appendBatch(ctx context.Context, s *stage) (Transformed, error) {
	h.startReadAhead(ctx, s)
	for head := s.After; ; {
		catalog, err := h.Catalog(ctx, head)
		if err != nil {
			return Transformed{}, err
		}
		result, err := h.appendUnder(ctx, catalog, s)
		if !errors.Is(err, errRevised) {
			return result, err
		}
		head, err = h.Head(ctx)
		if err != nil {
			return Transformed{}, err
		}
	}
}

// appendUnder is appendBatch under one catalog. It caches the batch's messages for Publish.
func (h *Hub) appendUnder(ctx context.Context, catalog *Catalog, s *stage) (Transformed, error) {
	var result Transformed
	var made outbound
	err := h.site.Log().Append(ctx, s.After, func(l *store.BatchTx) (_ *store.BatchResult, err error) {
		if l.Head.Revision != catalog.Revision {
			return nil, errRevised
		}
		t := transformer{tx: l, catalog: catalog, BatchResult: store.BatchResult{
			ID: s.ID, Epoch: l.Head.Epoch, Position: s.Position, ScannedAt: s.At, Changes: s.Changes, Drained: s.Drained,
			Receipts: map[int32][]byte{}, Spool: s.Spool,
		}}
		if s.Rewound {
			t.Epoch = store.NewID()
		}
		result, err = t.transform(ctx, s)
		made = outbound{batchID: t.ID, messages: t.Messages, markers: t.Markers}
		return &t.BatchResult, err
	})
	if err != nil {
		return Transformed{}, err
	}
	h.cachedBatch.Store(&made)
	return result, nil
}

// loggedBatch returns a batch that an earlier attempt has made, or else store.ErrNotNextBatch.
func (h *Hub) loggedBatch(ctx context.Context, number int64) (store.Batch, error) {
	b, err := h.site.Log().Batch(ctx, number)
	if errors.Is(err, wire.ErrNotFound) {
		err = store.ErrNotNextBatch
	}
	return b, err
}

// transformer builds the result of one batch.
type transformer struct {
	store.BatchResult
	tx           *store.BatchTx
	catalog      *Catalog
	withProblems []int32 // the entities that had records with problems before this batch
}

func (t *transformer) transform(ctx context.Context, s *stage) (Transformed, error) {
	if err := t.tx.SaveEarlyEvents(ctx, s.Early, t.catalog.Entities); err != nil {
		return Transformed{}, err
	}
	complete, withProblems, err := t.tx.UpdatePending(ctx, s.Pending, s.Drained)
	if err != nil {
		return Transformed{}, err
	}
	t.withProblems = withProblems
	for _, r := range s.Entities {
		if e := t.catalog.byID[r.Entity]; e != nil && !e.Events { // unless a revision has dropped its table since the scan
			if err := t.addRecords(ctx, e, r); err != nil {
				return Transformed{}, err
			}
		}
	}
	if err := t.addEvents(ctx, s); err != nil {
		return Transformed{}, err
	}
	if err := t.addMarkers(ctx, complete); err != nil {
		return Transformed{}, err
	}
	entities := map[string]int{}
	for _, m := range t.Messages {
		entities[m.Entity] += m.Entries
	}
	return Transformed{Changes: s.Changes, Entries: t.Entries(), Messages: len(t.Messages), Complete: complete, Entities: entities}, nil
}

// addRecords logs the differences between an entity's records as they were read and as they were last published.
func (t *transformer) addRecords(ctx context.Context, e *Entity, read entityRecords) error {
	keys := read.keys()
	stored, err := t.tx.RecordStates(ctx, e.ID, keys)
	if err != nil {
		return err
	}
	number := t.tx.Head.Batch + 1
	first := len(t.Records)
	problems := store.ProblemUpdate{Entity: e.ID, Read: keys}
	t.Records = slices.Grow(t.Records, len(keys))
	mended := map[string]int64{}
	for i, r := range read.Records {
		base := store.Record{Entity: e.ID, Version: number, Schema: read.Schema}
		if r.Problem != "" {
			problems.Faulty = append(problems.Faulty, r.Key)
			problems.Reasons = append(problems.Reasons, r.Problem)
			problems.Scopes = append(problems.Scopes, store.JoinScopes(r.scopes()))
			t.Records = appendRetraction(t.Records, base, e.Code, r, stored[i])
			continue
		}
		before := len(t.Records)
		t.Records = appendDiff(t.Records, base, e.Code, r, stored[i])
		if r.Suspect && read.AllNoted && len(t.Records) > before {
			mended[mendedScopes(t.Records[before:])]++
		}
	}
	if err := t.tx.CountMended(ctx, e.ID, mended); err != nil {
		return err
	}
	if len(problems.Faulty) > 0 || slices.Contains(t.withProblems, e.ID) {
		t.Problems = append(t.Problems, problems)
	}
	if len(read.Receipts) > 0 {
		t.Receipts[e.ID], err = json.Marshal(read.Receipts)
		if err != nil {
			return err
		}
	}

	entries := make([]*store.Record, len(t.Records)-first)
	for i := range entries {
		entries[i] = &t.Records[first+i]
	}
	return t.addMessages(e, entries)
}

// addMessages packs an entity's entries into the batch's messages, keeping their order within each scope.
func (t *transformer) addMessages(e *Entity, entries []*store.Record) error {
	byScope := map[wire.Scope][]*store.Record{}
	for _, r := range entries {
		byScope[r.Scope] = append(byScope[r.Scope], r)
		if len(r.Data)+len(r.Old) > pack.MaxInline {
			if err := t.storeLargeBody(r); err != nil {
				return err
			}
		}
	}
	entries = make([]*store.Record, 0, len(entries))
	for _, scope := range slices.Sorted(maps.Keys(byScope)) {
		entries = append(entries, byScope[scope]...)
	}
	header := wire.Header{
		V: wire.Version, Hub: t.catalog.Name, Epoch: t.Epoch, Batch: t.tx.Head.Batch + 1, BatchID: t.ID,
		Part: len(t.Messages) + 1, Entity: e.Name,
	}
	t.Messages = append(t.Messages, pack.Messages(header, entries)...)
	return nil
}

// storeLargeBody stores the body of an entry that is too large for a message, and leaves a reference in the entry.
func (t *transformer) storeLargeBody(r *store.Record) error {
	body, err := json.Marshal(wire.Body{Data: r.Data, Old: r.Old})
	if err != nil {
		return err
	}
	r.Ref = pack.NewRef(store.NewID()+store.NewID(), r.Schema)
	r.RefBytes = len(body)
	r.Data, r.Old = nil, nil
	t.Large = append(t.Large, store.LargeBody{Ref: r.Ref, Entity: r.Entity, Key: r.Key, Scope: r.Scope, Body: body})
	return nil
}

// scopes returns the scopes of a record's rows.
func (r record) scopes() []wire.Scope {
	scopes := make([]wire.Scope, len(r.Rows))
	for i, row := range r.Rows {
		scopes[i] = row.Scope
	}
	return scopes
}
