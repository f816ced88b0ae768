package hub

import (
	"context"
	"errors"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// Unpublished is how the source's state of one record differs from what the hub has published.
type Unpublished struct {
	Scopes  []wire.Scope // where a batch would publish the record or its removal; with a Problem, where the record now is
	Problem string       // why the record cannot be published
}

// InspectRecord reads a record from the source as a batch would, and compares it with its published state. It writes nothing.
func (h *Hub) InspectRecord(ctx context.Context, e *Entity, key wire.Key) (Unpublished, error) {
	inspector, ok := h.source.(source.Inspector)
	if !ok {
		return Unpublished{}, errors.New("this kind of source can be read only by a batch")
	}
	changed := newChangedRecords(e, 1)
	changed.addKeys([]wire.Key{key})
	var read entityRecords
	err := inspector.Inspect(ctx, func(snapshot source.Snapshot) (err error) {
		sc := scanner{hub: h, snapshot: snapshot, capacity: capacity{bytes: h.limits.Bytes}}
		read, _, err = sc.read(ctx, changed)
		return err
	})
	if err != nil || len(read.Records) == 0 {
		return Unpublished{}, err
	}
	now := read.Records[0]
	u := Unpublished{Problem: now.Problem}
	if now.Problem != "" {
		for _, r := range now.Rows {
			u.Scopes = append(u.Scopes, r.Scope)
		}
		return u, nil
	}
	stored, err := h.site.Records().StatesOf(ctx, e.ID, key)
	if err != nil {
		return Unpublished{}, err
	}
	for _, entry := range appendDiff(nil, store.Record{}, e.Code, now, stored) {
		u.Scopes = append(u.Scopes, entry.Scope)
	}
	return u, nil
}
