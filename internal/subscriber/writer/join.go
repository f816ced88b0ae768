package writer

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// partial reports whether the table requires a column that only another rule fills. Such a row cannot be inserted
// alone: its record claims the row and is parked until the other parts arrive.
func (r row) partial() bool {
	return r.table.shared && slices.ContainsFunc(r.table.Required, func(name string) bool { return !hasColumn(r.rule.Columns, name) })
}

func hasColumn(columns []wire.Column, name string) bool {
	return slices.ContainsFunc(columns, func(c wire.Column) bool { return c.Name == name })
}

// needsJoin reports whether a row is partial and may not be in the target yet.
func (rec *record) needsJoin(r row) bool {
	return (rec.stored.parkedIn != notParked || !slices.Contains(rec.stored.ownedRows, r.ref)) && r.partial()
}

// parkedPartners returns the parked records outside the step that wait with a part of one of its rows.
func (st *step) parkedPartners(ctx context.Context, tx target.Tx, all ownerIndex, list []*record) ([]*record, error) {
	var keys []string
	for _, rec := range list {
		for _, r := range rec.rows {
			if !rec.needsJoin(r) {
				continue
			}
			for _, o := range all[r.ref.table][rec.rowKeyText(r.ref)].owners {
				if o.Entity != rec.entity && st.records.index[recordID{entity: o.Entity, key: o.Key}] == nil {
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
	var found recordSet
	for _, b := range parkedLists {
		entries, err := tx.LedgerEntries(ctx, b.String(), keys)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			var p parkedEntry
			if entry != nil && json.Unmarshal(entry, &p) != nil {
				return nil, errDamaged
			}
			if p.Generation == st.state.GenerationOf(p.Entity) {
				found.add(p.record(p.Generation))
			}
		}
	}
	if err := st.engine.applyRules(ctx, st.plan, found.list); err != nil {
		return nil, err
	}
	return found.list, st.plan.readStored(ctx, tx, found.list)
}

// part is one rule's share in a row.
type part struct {
	record *record
	row
}

func (p part) origin() origin { return origin{record: p.record, ref: p.ref} }

// groupParts groups a step's partial rows by table and key, and returns the groups of two or more.
func groupParts(list []*record) (groups [][]part) {
	index := map[rowRef]int{}
	for _, rec := range list {
		for _, r := range rec.rows {
			if !rec.needsJoin(r) {
				continue
			}
			name := rec.fullRef(r.ref)
			if _, known := index[name]; !known {
				index[name] = len(groups)
				groups = append(groups, nil)
			}
			groups[index[name]] = append(groups[index[name]], part{record: rec, row: r})
		}
	}
	return slices.DeleteFunc(groups, func(parts []part) bool { return len(parts) == 1 })
}

// join adds one upsert for the parts of each row.
func (ws *writeSet) join(list []*record) {
	ws.joined = map[rowPosition][]part{}
	ws.inJoin = map[origin]bool{}
	for _, parts := range groupParts(list) {
		columns, values := mergeParts(parts)
		position := ws.add(parts[0].rule, target.Upsert, columns, values, parts[0].origin())
		ws.joined[position] = parts
		for _, p := range parts {
			ws.inJoin[p.origin()] = true
		}
	}
}

// mergeParts returns the row that the parts make. If two set a column, the later wins, as it would in separate writes.
func mergeParts(parts []part) (columns []wire.Column, values []wire.Value) {
	for _, p := range parts {
		for i, c := range p.rule.Columns {
			at := slices.IndexFunc(columns, func(merged wire.Column) bool { return merged.Name == c.Name })
			if at < 0 {
				columns = append(columns, c)
				values = append(values, p.values[i])
			} else if i >= p.rule.KeyLen {
				columns[at] = c
				values[at] = p.values[i]
			}
		}
	}
	return columns, values
}
