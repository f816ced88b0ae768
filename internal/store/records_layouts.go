package store

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
)

type shapeKey struct{ site, id string }

// layoutOf returns the layout of one of the site's shapes. A shape never changes, so it is read once.
func (h handle) layoutOf(ctx context.Context, q querier, shapeID string) (layout, error) {
	key := shapeKey{site: h.site, id: shapeID}
	if cached, ok := h.store.layouts.Load(key); ok {
		return cached.(layout), nil
	}
	row, err := queryOne[struct{ Body []byte }](ctx, q, `SELECT body FROM tidings_store.shape WHERE hub = `+siteHub+` AND id = $2`,
		h.site, shapeID)
	if err != nil {
		return nil, fmt.Errorf("shape %s: %w", shapeID, err)
	}
	var shape wire.Schema
	if err := json.Unmarshal(row.Body, &shape); err != nil {
		return nil, err
	}
	l := newLayout(shape.Columns)
	h.store.layouts.Store(key, l)
	return l, nil
}

// expand turns the data of records, as the table holds it, into JSON.
func (h handle) expand(ctx context.Context, q querier, records ...*Record) error {
	for _, r := range records {
		if !isCompact(r.Data) {
			continue
		}
		l, err := h.layoutOf(ctx, q, r.Schema)
		if err != nil {
			return err
		}
		r.Data, err = l.expand(r.Data)
		if err != nil {
			return err
		}
	}
	return nil
}

// layouts holds the layouts of some shapes, by id.
type layouts map[string]layout

// layoutsFor returns the layouts in which records are to be stored. Events have none: they stay JSON, for DigestOf to search.
func (h handle) layoutsFor(ctx context.Context, q querier, records []Record) (layouts, error) {
	found := layouts{}
	for i := range records {
		r := &records[i]
		if r.Data == nil || r.Op == wire.Event || found[r.Schema] != nil {
			continue
		}
		l, err := h.layoutOf(ctx, q, r.Schema)
		if err != nil {
			return nil, err
		}
		found[r.Schema] = l
	}
	return found, nil
}

// appendData appends a record's data as the table holds it.
func (ls layouts) appendData(dst []byte, r *Record) []byte {
	return ls[r.Schema].appendCompact(dst, r.Data)
}
