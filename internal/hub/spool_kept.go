package hub

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

// oldValues are a record's content columns, as in source.Change.
type oldValues = map[string]*string

// rebaseKept returns copies of those kept chunks whose old values a batch outdates. It publishes the records as its
// snapshot shows them, so those are the old values of the next entries, whichever of the changes the snapshot has shown.
func rebaseKept(
	ctx context.Context, catalog *Catalog, snap source.Snapshot, kept map[int64][]source.Change,
) (map[int64][]source.Change, error) {
	keys := map[string]map[string]wire.Key{} // by entity, and by their text
	for _, changes := range kept {
		for _, c := range changes {
			e := catalog.byName[c.Entity]
			if e == nil || len(e.Content) == 0 || c.Key == nil {
				continue
			}
			if keys[c.Entity] == nil {
				keys[c.Entity] = map[string]wire.Key{}
			}
			keys[c.Entity][c.Key.String()] = c.Key
		}
	}
	rebased := map[int64][]source.Change{}
	for entity, ofEntity := range keys {
		current, err := readContent(ctx, snap, catalog.byName[entity].Entity, slices.Collect(maps.Values(ofEntity)))
		if _, isBroken := errors.AsType[*source.BrokenError](err); isBroken {
			continue // the batch publishes none of its records
		}
		if err != nil {
			return nil, err
		}
		for id, changes := range kept {
			for i, c := range changes {
				if c.Entity != entity || c.Key == nil || current[c.Key.String()] == nil {
					continue
				}
				if rebased[id] == nil {
					rebased[id] = slices.Clone(changes)
				}
				rebased[id][i].Old = current[c.Key.String()]
				rebased[id][i].Op = max(c.Op, source.Update) // an insert has no old values
			}
		}
	}
	return rebased, nil
}

// readContent returns the content columns of the records that exist, by the text of their keys.
func readContent(ctx context.Context, snap source.Snapshot, e source.Entity, keys []wire.Key) (map[string]oldValues, error) {
	codec := newRowCodec(e)
	content := map[string]oldValues{}
	err := snap.Read(ctx, e, keys, func(row [][]byte, tooLarge bool) error {
		if tooLarge {
			return nil
		}
		values := oldValues{}
		for _, name := range e.Content {
			values[name] = nil
			if value := row[e.Schema.Index(name)]; value != nil {
				values[name] = new(string(value))
			}
		}
		content[codec.key(row).String()] = values
		return nil
	})
	return content, err
}
