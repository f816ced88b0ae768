package postgres

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// decodeChanges keeps every event. It drops the changes of other entities, and those whose key does not fit the entity's:
// they date from another definition, and applying this one has started a resync.
func decodeChanges(entities []source.Entity, rows []changeRow) source.Changes {
	type known struct {
		schema wire.Schema
		key    []wire.Column
	}
	byName := make(map[string]*known, len(entities))
	for _, e := range entities {
		byName[e.Name] = &known{schema: e.Schema, key: keyColumns(e)}
	}
	slices.SortStableFunc(rows, func(a, b changeRow) int { return cmp.Compare(a.id, b.id) })
	changes := source.Changes{List: make([]source.Change, 0, len(rows))}
	for _, row := range rows {
		if row.cid != nil && row.watched == "" {
			if event, ok := source.Emitted(row.entity, *row.cid, row.content, row.madeAt); ok {
				changes.List = append(changes.List, event)
				changes.Oldest = cmp.Or(changes.Oldest, row.madeAt)
				continue
			}
		}
		e := byName[row.entity]
		if e == nil || e.schema.Events {
			continue
		}
		c := source.Change{Entity: row.entity, Op: source.Op(row.typ)}
		for c.Op > 9 { // the operation is the type's first digit
			c.Op /= 10
		}
		switch {
		case row.cid == nil: // any record may have changed
		case row.watched != "":
			c.Table = row.watched
			c.Values = *row.cid
		default:
			c.Key = decodeKey(e.key, *row.cid)
			if c.Key == nil {
				continue
			}
			c.Old = decodeOld(e.schema, row.content)
		}
		changes.List = append(changes.List, c)
		changes.Oldest = cmp.Or(changes.Oldest, row.madeAt)
	}
	return changes
}

// decodeKey reads the work table's cid column. It returns nil if the key has another number of parts than columns.
func decodeKey(columns []wire.Column, cid string) wire.Key {
	key := wire.Key{cid}
	if len(columns) > 1 {
		key, _ = wire.ParseKey(cid)
		if len(key) != len(columns) {
			return nil
		}
	}
	for i, c := range columns {
		key[i] = wireText(c, key[i])
	}
	return key
}

// decodeOld returns the old values in the work table's content column, without those that are no longer published.
func decodeOld(schema wire.Schema, content []byte) map[string]*string {
	if content == nil {
		return nil
	}
	var sides struct {
		Old map[string]*string `json:"old"`
	}
	if json.Unmarshal(content, &sides) != nil {
		return nil
	}
	for name, text := range sides.Old {
		if i := schema.Index(name); i < 0 {
			delete(sides.Old, name)
		} else if text != nil {
			*text = wireText(schema.Columns[i], *text)
		}
	}
	return sides.Old
}

func wireText(c wire.Column, text string) string { return string(pgdb.ToWire(c.Kind, []byte(text))) }
