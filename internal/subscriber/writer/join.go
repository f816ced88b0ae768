package writer

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// partial reports whether the table needs a column that only another rule fills. Such a row cannot be
// inserted alone: its record waits among the parked, as an owner, until it can be joined with the rest.
func (r row) partial() bool {
	return r.table.shared && slices.ContainsFunc(r.table.Required, func(name string) bool { return !hasColumn(r.rule.Columns, name) })
}

func hasColumn(columns []wire.Column, name string) bool {
	return slices.ContainsFunc(columns, func(c wire.Column) bool { return c.Name == name })
}

// joins reports whether a row is partial and may not be in the target yet.
func (it *item) joins(r row) bool {
	return (it.old.parkedIn != notParked || !slices.Contains(it.old.outputs, r.output)) && r.partial()
}

// partners returns the parked records outside the step that wait with a part of one of its rows.
func (w *work) partners(ctx context.Context, tx target.Tx, all owners, list []*item) ([]*item, error) {
	var keys []string
	for _, it := range list {
		for _, r := range it.rows {
			if !it.joins(r) {
				continue
			}
			for _, o := range all[r.output.table][it.rowName(r.output)].owners {
				if o.Entity != it.entity && w.items.index[[2]string{o.Entity, o.Key}] == nil {
					keys = append(keys, o.Entity+o.Key)
				}
			}
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	var found items
	for _, b := range parkedBooks {
		notes, err := tx.Notes(ctx, b.String(), keys)
		if err != nil {
			return nil, err
		}
		for _, note := range notes {
			var p parkedNote
			if note != nil && json.Unmarshal(note, &p) != nil {
				return nil, errDamaged
			}
			if p.Generation == w.state.Generation {
				found.add(item{entity: p.Entity, key: p.Key, schema: p.Schema, data: p.Data, event: p.Event, expires: p.Expires, parkedSince: p.Since,
					new: mark{generation: p.Generation, version: p.Version, removed: p.Removal, scope: p.Scope}})
			}
		}
	}
	if err := w.engine.produce(ctx, w.plan, found.list); err != nil {
		return nil, err
	}
	return found.list, w.plan.recall(ctx, tx, found.list)
}

// part is one rule's share in a row.
type part struct {
	item *item
	row
}

func (p part) origin() origin { return origin{p.item, p.output} }

// joints returns the partial rows of a step that have a key in common, in groups.
func joints(list []*item) (groups [][]part) {
	index := map[output]int{}
	for _, it := range list {
		for _, r := range it.rows {
			if !it.joins(r) {
				continue
			}
			name := output{r.output.table, it.rowName(r.output)}
			if _, known := index[name]; !known {
				index[name], groups = len(groups), append(groups, nil)
			}
			groups[index[name]] = append(groups[index[name]], part{it, r})
		}
	}
	return slices.DeleteFunc(groups, func(parts []part) bool { return len(parts) == 1 })
}

// join adds one upsert for the parts of each row.
func (ws *writes) join(list []*item) {
	ws.joined, ws.inJoin = map[[2]int][]part{}, map[origin]bool{}
	for _, parts := range joints(list) {
		columns, values := whole(parts)
		ws.joined[ws.add(parts[0].rule, target.Upsert, columns, values, parts[0].origin())] = parts
		for _, p := range parts {
			ws.inJoin[p.origin()] = true
		}
	}
}

// whole returns the row that parts make. Of two values for a column the later wins, as it would apart.
func whole(parts []part) (columns []wire.Column, values []wire.Value) {
	for _, p := range parts {
		for i, c := range p.rule.Columns {
			if at := slices.IndexFunc(columns, func(held wire.Column) bool { return held.Name == c.Name }); at < 0 {
				columns, values = append(columns, c), append(values, p.values[i])
			} else if i >= p.rule.KeyLen {
				columns[at], values[at] = c, p.values[i]
			}
		}
	}
	return columns, values
}
