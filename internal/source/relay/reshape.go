package relay

import (
	"context"
	"errors"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

// shapePair is the id of a copied row's schema, with that of the schema that the relay publishes.
type shapePair struct{ row, published string }

// readerOf returns the published shape with the names that its columns have in the rows of another shape. A column that those
// lack has no name, and so is NULL until the hub above sends the row again. It fails, which stalls the entity until the relay
// has followed that hub or the row is replaced, if the rows cannot be converted.
func (r *Relay) readerOf(ctx context.Context, id string, published wire.Schema) (wire.Schema, error) {
	if id == published.ID {
		return published, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	pair := shapePair{row: id, published: published.ID}
	if reader, known := r.readers[pair]; known {
		return reader, nil
	}
	shape, current, err := r.upstreamShapes(ctx, id, published.Entity)
	if err != nil {
		return wire.Schema{}, source.Broken("its shape has changed, and the followed hub cannot be asked how: %v", err)
	}
	if len(published.Missing(current)) > 0 || !convertible(shape, published) {
		return wire.Schema{}, source.Broken("the followed hub has changed its key, scope or columns; " +
			"if this lasts, run tidings apply here, and look at tidings status there")
	}
	reader := published
	reader.Columns = slices.Clone(published.Columns)
	for i, c := range reader.Columns {
		reader.Columns[i].Name = ""
		if at := shape.Find(c.Identity()); at >= 0 {
			reader.Columns[i].Name = shape.Columns[at].Name
		}
	}
	r.readers[pair] = reader
	return reader, nil
}

// upstreamShapes returns one shape of an entity of the hub above, and its current one.
func (r *Relay) upstreamShapes(ctx context.Context, id, entity string) (shape, current wire.Schema, err error) {
	hub, err := r.followed(ctx)
	if err != nil {
		return shape, current, err
	}
	offered := schemaOf(hub, entity)
	if offered == nil {
		return shape, current, errors.New("it no longer offers the entity")
	}
	shape, err = r.upstream.Schema(ctx, id)
	return shape, *offered, err
}

// convertible reports whether the rows of one shape have the key and the scope of another, and values that fit its kinds.
func convertible(from, to wire.Schema) bool {
	if len(from.Scope) != len(to.Scope) || !slices.Equal(source.KeyIdentities(from), source.KeyIdentities(to)) {
		return false
	}
	return !slices.ContainsFunc(to.Columns, func(c wire.Column) bool {
		i := from.Find(c.Identity())
		return i >= 0 && !keepsText(from.Columns[i].Kind, c.Kind)
	})
}

// keepsText reports whether the text of each value of one kind is a value of another.
func keepsText(from, to wire.Kind) bool {
	switch to {
	case from, wire.Text:
		return true
	case wire.BigInt:
		return from == wire.Int
	case wire.Decimal:
		return from == wire.Int || from == wire.BigInt
	}
	return false
}

// renameOld returns a row's old values under the names that the published shape has. It returns none for a row
// that cannot be converted, since reading that row stalls its entity.
func (r *Relay) renameOld(ctx context.Context, old map[string]*string, id string, published wire.Schema) map[string]*string {
	reader, err := r.readerOf(ctx, id, published)
	if err != nil {
		return nil
	}
	renamed := make(map[string]*string, len(old))
	for i, c := range reader.Columns {
		if value, kept := old[c.Name]; kept {
			renamed[published.Columns[i].Name] = value
		}
	}
	return renamed
}
