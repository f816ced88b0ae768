package writer

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// erasure is what the target must forget of an entity.
type erasure struct {
	schema wire.Schema
	tables []staleTable

	newlyWithheld bool // parked records may still have such values
}

// staleTable is a table with columns to erase.
type staleTable struct {
	name    string // as its rules name it
	layout  target.Layout
	filled  filledTable
	columns []filledColumn
}

// dueErasures finds the values that must go. It needs no rule to fit, since one that reads a withheld column no longer does.
func (e *Engine) dueErasures(ctx context.Context, hub wire.Hub, m memory) (due []erasure, err error) {
	if !e.keepsRows() {
		return nil, nil
	}
	if err := e.presumeShapes(ctx, hub, m); err != nil {
		return nil, err
	}
	for _, schema := range hub.Schemas {
		saved, known := m.shapes[schema.Entity]
		if !known {
			continue
		}
		found := erasure{schema: schema}
		for _, name := range slices.Sorted(maps.Keys(saved.Tables)) {
			t, err := e.staleColumns(ctx, schema, name, saved.Tables[name])
			if err != nil {
				return nil, err
			}
			if len(t.columns) > 0 {
				found.tables = append(found.tables, t)
			}
		}
		found.newlyWithheld = slices.ContainsFunc(schema.Withheld, func(id string) bool { return !slices.Contains(saved.Withheld, id) })
		if len(found.tables) > 0 || found.newlyWithheld {
			due = append(due, found)
		}
	}
	return due, nil
}

// staleColumns returns the columns that have withheld values and can be emptied. A table without fixed columns
// cannot rename one, so there the field of the old name is stale too.
func (e *Engine) staleColumns(ctx context.Context, schema wire.Schema, name string, filled filledTable) (staleTable, error) {
	t := staleTable{name: name, filled: filled}
	_, hasFields := e.target.(target.FieldEraser)
	for _, c := range filled.Columns[filled.KeyLen:] {
		renamed := hasFields && c.Copy != "" && schema.Find(c.Copy) >= 0 && schema.Index(c.Name) < 0
		if renamed || c.isWithheld(schema) && !c.Refused {
			t.columns = append(t.columns, c)
		}
	}
	if len(t.columns) == 0 {
		return t, nil
	}
	var err error
	t.layout, err = describe(ctx, e.target, name)
	if errors.Is(err, target.ErrNoTable) {
		return staleTable{}, nil
	}
	t.columns = slices.DeleteFunc(t.columns, func(c filledColumn) bool {
		now, exists := c.in(t.layout.Table)
		return !exists || !now.Nullable && !t.layout.Made
	})
	return t, err
}

// eraseWithheld erases what the hub now withholds from rows and parked records. The ledger forgets a column only
// once it is empty, so an erasure that is cut short is made again. A table where it fails sets its entities aside until then.
func (e *Engine) eraseWithheld(ctx context.Context, hub wire.Hub) error {
	failed := map[string]error{}
	defer e.unerased.Store(&failed)
	_, hasFields := e.target.(target.FieldEraser)
	if !hasFields && !slices.ContainsFunc(hub.Schemas, func(s wire.Schema) bool { return len(s.Withheld) > 0 }) {
		return nil
	}
	m := e.recall(ctx)
	if e.unerased.Load() == nil { // the engine's first plan
		m.forgetRefusals()
	}
	due, err := e.dueErasures(ctx, hub, m)
	if err != nil || len(due) == 0 {
		return err
	}
	earlier := failuresIn(&e.unerased)
	for _, d := range due {
		// An earlier plan would write the values again. Those that are left from a failed erasure are in no plan.
		if d.newlyWithheld || slices.ContainsFunc(d.tables, func(t staleTable) bool { return earlier[t.name] == nil }) {
			if err := e.fencePlans(ctx, m.state.ledger, nil, nil); err != nil {
				return err
			}
		}
		if err := e.erase(ctx, m, d, failed); err != nil {
			return err
		}
	}
	return nil
}

// forgetRefusals makes the erasures due again that the target has refused.
func (m memory) forgetRefusals() {
	for _, s := range m.shapes {
		for _, t := range s.Tables {
			for i := range t.Columns {
				t.Columns[i].Refused = false
			}
		}
	}
}

func (e *Engine) erase(ctx context.Context, m memory, due erasure, failed map[string]error) error {
	entity := due.schema.Entity
	if due.newlyWithheld {
		if err := e.eraseParked(ctx, m.state, due.schema); err != nil {
			return err
		}
	}
	changed := due.newlyWithheld
	saved := m.shapes[entity]
	saved.Withheld = due.schema.Withheld
	for _, t := range due.tables {
		refused, err := e.eraseColumns(ctx, m, entity, t)
		if err != nil {
			failed[t.name] = err
			continue
		}
		isStale := func(c filledColumn) bool {
			return slices.ContainsFunc(t.columns, func(stale filledColumn) bool { return stale.Name == c.Name })
		}
		t.filled.Columns = slices.DeleteFunc(slices.Clone(t.filled.Columns), isStale)
		if refused {
			for _, c := range t.columns {
				c.Refused = true
				t.filled.Columns = append(t.filled.Columns, c)
			}
		}
		saved.Tables[t.name] = t.filled
		changed = true
	}
	if !changed {
		return nil
	}
	entry, err := shapeEntry(entity, saved)
	if err != nil {
		return err
	}
	return e.fencePlans(ctx, m.state.ledger, nil, []target.LedgerEntry{entry})
}

// eraseColumns empties whole columns where they are the entity's alone, and otherwise the rows that it has written.
func (e *Engine) eraseColumns(ctx context.Context, m memory, entity string, t staleTable) (refused bool, err error) {
	var columns []wire.Column
	for _, c := range slices.Concat(t.filled.Columns[:t.filled.KeyLen], t.columns) {
		now, _ := c.in(t.layout.Table)
		columns = append(columns, wire.Column{Name: now.Name, Kind: c.Kind, Type: c.Type, Nullable: true})
	}
	stale := sqltarget.Names(columns[t.filled.KeyLen:])
	if eraser, ok := e.target.(target.FieldEraser); ok {
		t.layout.Key = sqltarget.Names(columns[:t.filled.KeyLen])
		return false, eraser.EraseFields(ctx, t.layout.Table, stale)
	}
	if t.layout.Made && !m.isShared(entity, t) {
		a := target.Alteration{From: t.layout}
		for _, name := range stale {
			marked := wire.Column{Name: name, ID: sqltarget.ColumnOf(t.layout, name).Identity()} // so that it can be pruned
			a.Columns = append(a.Columns, target.ColumnChange{From: name, To: marked, Empty: true})
		}
		err := e.target.(target.Alterer).AlterTable(ctx, a)
		if _, isRefusal := errors.AsType[target.RefusedError](err); !isRefusal && !errors.Is(err, target.ErrBusy) {
			return false, err
		}
	}
	w := target.Write{Table: t.layout.Table, Action: target.Update, Columns: columns, KeyLen: t.filled.KeyLen}
	refused, err = e.eraseRows(ctx, m.state.ledger, entity, t.filled, w)
	// A kept row is known only by its record's key, and the sweep after a reload forgets that.
	reloaded := m.state.Generation > 1 || m.state.Reloads[entity] > 0
	return refused || t.filled.KeepsRows && (!t.filled.SameKey || reloaded), err
}

// isShared reports whether another entity or subscriber fills one of a table's stale columns.
func (m memory) isShared(entity string, t staleTable) bool {
	return slices.ContainsFunc(t.columns, func(c filledColumn) bool {
		for other, s := range m.shapes {
			if _, fills := s.Tables[t.name].named(c.Name); fills && other != entity {
				return true
			}
		}
		return slices.Contains(m.writtenByOthers(t.filled.ID, false), c.Name)
	})
}

// eraseRows sets the columns of a write to NULL in each row that an entity's records have written.
func (e *Engine) eraseRows(ctx context.Context, ledger, entity string, table filledTable, w target.Write) (refused bool, err error) {
	for from, more := "", true; more; more = from != "" {
		var entries []target.LedgerEntry
		entries, from, err = e.target.LedgerEntries(ctx, ledger, recordNamespace(entity), from, sweepPage)
		if err != nil {
			return false, err
		}
		w.Rows, err = emptiedRows(entries, table, w)
		if err != nil {
			return false, err
		}
		if len(w.Rows) == 0 {
			continue
		}
		err = e.amend(ctx, ledger, func(tx target.Tx, s State) error {
			refusals, err := tx.Write(ctx, []target.Write{w})
			if err != nil {
				return err
			}
			refused = refused || len(refusals) > 0
			return commit(ctx, tx, nil, s)
		})
		if err != nil {
			return false, err
		}
	}
	return refused, nil
}

// emptiedRows returns the key of each row that some records have written to a table, followed by NULLs.
func emptiedRows(entries []target.LedgerEntry, table filledTable, w target.Write) (rows [][]wire.Value, err error) {
	seen := map[string]bool{}
	for _, entry := range entries {
		rec := record{keyText: entry.Key}
		rec.stored, err = decodeRecordState(entry.Value)
		if err != nil {
			return nil, err
		}
		if table.KeepsRows && table.SameKey {
			rec.stored.ownedRows = append(rec.stored.ownedRows, rowRef{table: table.ID})
		}
		for _, ref := range rec.stored.ownedRows {
			text := rec.rowKeyText(ref)
			key, err := wire.ParseKey(text)
			if err != nil || ref.table != table.ID || len(key) != w.KeyLen || seen[text] {
				continue
			}
			seen[text] = true
			rows = append(rows, append(valuesOf(key), make([]wire.Value, len(w.Columns)-w.KeyLen)...))
		}
	}
	return rows, nil
}

// eraseParked takes the withheld columns out of an entity's parked records.
func (e *Engine) eraseParked(ctx context.Context, s State, current wire.Schema) error {
	kept := map[string][]string{} // by schema id
	for at, more := (Position{}), s.Parked > 0; more; {
		list := parkedLists[at.Namespace]
		page, next, err := e.readParked(ctx, s, list, at.From, retryPage)
		if err != nil {
			return err
		}
		var keys []string
		for _, p := range page {
			if p.Entity != current.Entity || p.Data == nil {
				continue
			}
			if _, known := kept[p.Schema]; !known {
				earlier, err := e.Feed.Schema(ctx, p.Schema)
				if err != nil {
					return err
				}
				kept[p.Schema] = publishedNames(current, earlier)
			}
			rec := record{entity: p.Entity, keyText: p.Key.String()}
			keys = append(keys, rec.parkedKey())
		}
		if len(keys) > 0 {
			err = e.amend(ctx, s.ledger, func(tx target.Tx, s State) error { return rewriteParked(ctx, tx, s, list, keys, kept) })
		}
		if err != nil {
			return err
		}
		more = at.advance(next, len(parkedLists))
	}
	return nil
}

// rewriteParked reads the records again, since a step may have applied some.
func rewriteParked(ctx context.Context, tx target.Tx, s State, list parkedList, keys []string, kept map[string][]string) error {
	values, err := tx.LedgerEntries(ctx, list.String(), keys)
	if err != nil {
		return err
	}
	var entries []target.LedgerEntry
	for i, value := range values {
		var p parkedEntry
		if json.Unmarshal(value, &p) != nil || kept[p.Schema] == nil {
			continue
		}
		p.Data = onlyMembers(p.Data, kept[p.Schema])
		p.Reason = "it was refused before a column was withheld, and is about to be tried again" // the reason may quote the value
		value, err := json.Marshal(p)
		if err != nil {
			return err
		}
		entries = append(entries, target.LedgerEntry{Namespace: list.String(), Key: keys[i], Value: value})
	}
	return commit(ctx, tx, entries, s)
}

// publishedNames returns the columns of an earlier shape that are not withheld now. It returns nil if nothing is withheld.
// The feed may leave a withheld column out of an earlier shape, so the others are listed.
func publishedNames(current, earlier wire.Schema) (published []string) {
	if len(current.Withheld) == 0 || earlier.Events {
		return nil
	}
	for _, c := range earlier.Columns {
		if !current.Withholds(c.Identity()) {
			published = append(published, c.Name)
		}
	}
	return published
}

// onlyMembers returns a record's data with the named members only.
func onlyMembers(data jsontext.Value, kept []string) jsontext.Value {
	var members map[string]jsontext.Value
	if json.Unmarshal(data, &members) != nil {
		return data
	}
	maps.DeleteFunc(members, func(name string, _ jsontext.Value) bool { return !slices.Contains(kept, name) })
	rest, err := json.Marshal(members, json.Deterministic(true))
	if err != nil {
		return data
	}
	return rest
}
