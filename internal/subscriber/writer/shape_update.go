package writer

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

// shapeUpdate is what the first step of a plan saves.
type shapeUpdate struct {
	base, next string // State.Shapes before and after it; equal if there is nothing to save
	err        error  // as in memory

	entries  []target.LedgerEntry
	reshaped []string // the entities whose schema is not the one that the ledger has
	refill   []string // those that fill a column which their earlier rows lack
	notes    []Note
}

// fits reports whether the plan was compiled from all that a state knows of the tables.
func (u shapeUpdate) fits(s State) bool {
	return u.err == nil && (s.Shapes == u.base || s.Shapes == u.next)
}

func (u shapeUpdate) isDue(s State) bool { return s.Shapes != u.next }

// shapeUpdateOf compares a plan with the ledger's memory.
func (e *Engine) shapeUpdateOf(p *plan, tables *tableFinder) (shapeUpdate, error) {
	m := tables.memory
	u := shapeUpdate{base: m.state.Shapes, next: m.state.Shapes, err: m.err, notes: tables.notes}
	for _, entity := range p.entities {
		was, known := m.shapes[entity]
		schema := p.schemaOf(entity)
		now := p.shapeOf(schema, was)
		if !known {
			now.Withheld = schema.Withheld
		}
		if e.keepsRows() {
			u.notes = append(u.notes, p.unerasedNotes(schema, now)...)
		}
		before, err := shapeEntry(entity, was)
		if err != nil {
			return u, err
		}
		after, err := shapeEntry(entity, now)
		if err != nil {
			return u, err
		}
		if !bytes.Equal(before.Value, after.Value) {
			u.entries = append(u.entries, after)
		}
		if known && was.Schema != now.Schema {
			u.reshaped = append(u.reshaped, entity)
		}
		if !schema.Events && tables.gainsColumn(was, now) {
			u.refill = append(u.refill, entity)
		}
	}
	if len(u.entries) > 0 || !slices.Equal(savedNotes(u.notes), m.state.Notes) {
		u.next = rand.Text()
	}
	return u, nil
}

func shapeEntry(entity string, s shape) (target.LedgerEntry, error) {
	value, err := json.Marshal(s, json.Deterministic(true))
	return target.LedgerEntry{Namespace: shapeNamespace, Key: entity, Value: value}, err
}

func (p *plan) schemaOf(entity string) wire.Schema {
	schema, _ := schemaIn(p.hub, entity)
	return schema
}

func schemaIn(hub wire.Hub, entity string) (wire.Schema, bool) {
	i := slices.IndexFunc(hub.Schemas, func(s wire.Schema) bool { return s.Entity == entity })
	if i < 0 {
		return wire.Schema{}, false
	}
	return hub.Schemas[i], true
}

// shapeOf returns what the plan writes for an entity, with the columns that earlier plans have left in its tables.
func (p *plan) shapeOf(schema wire.Schema, was shape) shape {
	now := shape{Schema: schema.ID, Tables: map[string]filledTable{}}
	now.Withheld = slices.DeleteFunc(slices.Clone(was.Withheld), func(id string) bool { return !slices.Contains(schema.Withheld, id) })
	described := map[string]target.Table{}
	for _, bound := range p.rules[schema.Entity] {
		name := rule.TableName(bound.def)
		t := now.Tables[name]
		t.ID = bound.table.id
		t.add(bound.rule, schema)
		now.Tables[name] = t
		described[name] = bound.table.Table
	}
	for name, t := range now.Tables {
		for i, c := range t.Columns {
			earlier, known := was.Tables[name].named(c.Name)
			t.Columns[i].Retyped = known && earlier.isRetypedTo(c.Kind, c.Type)
		}
		for _, c := range was.Tables[name].Columns {
			column, exists := c.in(described[name])
			if _, filled := t.named(column.Name); exists && !filled {
				c.Name = column.Name
				c.Left = true
				t.Columns = append(t.Columns, c)
			}
		}
		now.Tables[name] = t
	}
	now.Left = maps.Collect(was.everyTable())
	maps.DeleteFunc(now.Left, func(name string, _ filledTable) bool { return now.Tables[name].KeyLen > 0 })
	return now
}

// gainsColumn reports whether a plain copy has begun to fill a column of which records that are applied already had the values.
// A table that tidings alters gets a new column before the first such record. The user's may get it at any time.
func (f *tableFinder) gainsColumn(was, now shape) bool {
	for name, t := range now.Tables {
		before, known := was.Tables[name]
		if !known || len(f.found[name].Columns) == 0 {
			continue
		}
		for _, c := range t.Columns {
			if c.Copy == "" || c.Left {
				continue
			}
			earlier, copied := before.copyOf(c.Copy)
			if f.layouts[name].Made && !copied && (was.Schema == now.Schema || before.Partial) {
				return true
			}
			if !f.layouts[name].Made && earlier.Name != c.Name {
				return true
			}
		}
	}
	return false
}

// saveShapes makes the step save what its plan knows of the tables, unless an earlier step has.
func (st *step) saveShapes() {
	u := st.plan.shapes
	if !u.isDue(st.state) {
		return
	}
	st.shapeEntries = u.entries
	st.state.Shapes = u.next
	st.state.Notes = savedNotes(u.notes)
	st.state.addRefill(u.refill)
}

func (s *State) addRefill(entities []string) {
	s.Refill = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Refill, entities))))
}

// fencePlans makes every process compile its plan again before it takes a step on a ledger. It saves entries with that,
// and asks for entities to be loaded again.
func (e *Engine) fencePlans(ctx context.Context, ledger string, refill []string, entries []target.LedgerEntry) error {
	return e.amend(ctx, ledger, func(tx target.Tx, s State) error {
		s.Shapes = rand.Text()
		s.addRefill(refill)
		return commit(ctx, tx, entries, s)
	})
}

// amend calls change in a transaction on a ledger that has been used, and again if another step comes first.
func (e *Engine) amend(ctx context.Context, ledger string, change func(target.Tx, State) error) error {
	for {
		s, err := e.readState(ctx, ledger)
		if err != nil || s.Step == 0 {
			return err
		}
		if err := e.inTransaction(ctx, s, change); !errors.Is(err, target.ErrStale) {
			return err
		}
	}
}

func (e *Engine) inTransaction(ctx context.Context, s State, change func(target.Tx, State) error) error {
	tx, err := e.target.Begin(ctx, s.ledger, s.Step)
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx)
	return change(tx, s)
}
