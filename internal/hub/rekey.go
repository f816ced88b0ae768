package hub

import (
	"context"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// When an entity's key changes, a resync finds no row for each old key and removes its record, as after a DELETE.
// It publishes the same row under its new key in the same batch. A target table that keeps its own key then sees
// one row change its owner, and runs no ON DELETE action.

// shapesWithOtherKeys returns, by id, the shapes in which an entity was keyed by other columns than today.
func shapesWithOtherKeys(current wire.Schema, shapes []wire.Schema) map[string]wire.Schema {
	other := map[string]wire.Schema{}
	key := source.KeyIdentities(current)
	for _, shape := range shapes {
		if shape.Entity == current.Entity && !shape.Events && !slices.Equal(source.KeyIdentities(shape), key) {
			other[shape.ID] = shape
		}
	}
	return other
}

// successors returns the new key of each of these published records that has an old one, if its data tells.
func (h *Hub) successors(ctx context.Context, e *Entity, keys []string) (map[string]wire.Key, error) {
	found := map[string]wire.Key{}
	if len(e.otherKeys) == 0 {
		return found, nil
	}
	identities := source.KeyIdentities(e.Schema)
	err := h.site.Records().ForEach(ctx, e.ID, keys, func(r *store.Record) {
		shape, rekeyed := e.otherKeys[r.Schema]
		if !rekeyed {
			return
		}
		if key := keyInData(shape, r.Data, identities); key != nil {
			found[r.Key] = key
		}
	})
	return found, err
}

// keyInData returns the values of some columns in a record's data, or nil if it lacks one.
func keyInData(shape wire.Schema, data []byte, identities []string) (key wire.Key) {
	values, err := shape.Values(data)
	if err != nil {
		return nil
	}
	for _, identity := range identities {
		i := shape.Find(identity)
		if i < 0 || !values[i].Valid {
			return nil
		}
		key = append(key, values[i].Text)
	}
	return key
}
