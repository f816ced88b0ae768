package writer

import (
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// shapeNamespace has a shape for each entity.
const shapeNamespace = "shapes"

// shape is the ledger's memory of where an entity's columns were written. It is saved by the first step of a plan,
// so it is never older than the rows.
type shape struct {
	Schema   string                 `json:"schema"`
	Withheld []string               `json:"withheld,omitempty"` // the identities that are erased from parked records
	Tables   map[string]filledTable `json:"tables"`             // by the name that rules give it
	Left     map[string]filledTable `json:"left,omitempty"`     // those that only earlier rules wrote
}

// filledTable is what an entity has written to one table.
type filledTable struct {
	ID      uint32         `json:"id"`
	KeyLen  int            `json:"key_len"`
	Columns []filledColumn `json:"columns"` // the key first

	KeepsRows bool `json:"keeps_rows,omitzero"` // a row outlasts its record, or comes from an event
	Partial   bool `json:"partial,omitzero"`    // a plain copy leaves out a column of the entity
	SameKey   bool `json:"same_key,omitzero"`   // as in rule.Rule
}

// filledColumn is a target column that has values from an entity.
type filledColumn struct {
	Name    string            `json:"name"`
	Mark    string            `json:"mark,omitzero"` // as in target.Layout
	Kind    wire.Kind         `json:"kind"`          // of the values
	Type    string            `json:"type,omitzero"`
	Copy    string            `json:"copy,omitzero"`    // the identity that a plain copy puts here
	From    map[string]string `json:"from,omitempty"`   // the names of the columns that it is made from, by identity
	Left    bool              `json:"left,omitzero"`    // no rule fills it any longer
	Retyped bool              `json:"retyped,omitzero"` // its source has had another type
	Refused bool              `json:"refused,omitzero"` // it has withheld values that could not all be erased
}

func (t filledTable) column(match func(filledColumn) bool) (filledColumn, bool) {
	i := slices.IndexFunc(t.Columns, func(c filledColumn) bool { return !c.Left && match(c) })
	if i < 0 {
		return filledColumn{}, false
	}
	return t.Columns[i], true
}

func (t filledTable) copyOf(identity string) (filledColumn, bool) {
	return t.column(func(c filledColumn) bool { return c.Copy == identity })
}

func (t filledTable) named(name string) (filledColumn, bool) {
	return t.column(func(c filledColumn) bool { return c.Name == name })
}

// add notes what a rule writes to the table.
func (t *filledTable) add(r *rule.Rule, schema wire.Schema) {
	t.KeyLen = r.KeyLen
	t.KeepsRows = schema.Events || r.Def.Delete == config.DeleteSoft || r.Def.Delete == config.DeleteIgnore
	t.SameKey = r.SameKey && !schema.Events
	t.Partial = t.Partial || len(r.Def.Columns) == 0 && len(r.Copied(schema)) < len(schema.Columns)
	for _, c := range filledBy(r, schema) {
		if earlier, twice := t.named(c.Name); twice {
			maps.Copy(earlier.From, c.From)
			continue
		}
		t.Columns = append(t.Columns, c)
	}
}

// isRetypedTo reports whether the column's source, which is now this one, has ever changed its type.
func (c filledColumn) isRetypedTo(kind wire.Kind, typ string) bool {
	return c.Retyped || c.Kind != kind || c.Type != typ
}

// hasFilled reports whether one of the entities has written a table's column, now or earlier.
func (m memory) hasFilled(table, column string) bool {
	for _, s := range m.shapes {
		if slices.ContainsFunc(s.Tables[table].Columns, func(c filledColumn) bool { return c.Name == column }) {
			return true
		}
	}
	return false
}

// in returns the column as a table has it now. A table without fixed columns has any.
func (c filledColumn) in(t target.Table) (wire.Column, bool) {
	if len(t.Columns) == 0 {
		return wire.Column{Name: c.Name, Nullable: true}, true
	}
	i := slices.IndexFunc(t.Columns, func(now wire.Column) bool { return c.Mark != "" && now.ID == c.Mark })
	if i < 0 {
		i = slices.IndexFunc(t.Columns, func(now wire.Column) bool { return now.Name == c.Name })
	}
	if i < 0 {
		return wire.Column{}, false
	}
	return t.Columns[i], true
}

func (c filledColumn) isWithheld(schema wire.Schema) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(c.From)), schema.Withholds)
}

// formerNames returns the identities of the columns that the entity's rules have read, by the names that they had then.
func (s shape) formerNames() map[string]string {
	former := map[string]string{}
	for _, t := range s.Tables {
		for _, c := range t.Columns {
			for identity, name := range c.From {
				if !c.Left {
					former[name] = identity
				}
			}
		}
	}
	return former
}

// memory is what the ledger tells a plan that is being compiled.
type memory struct {
	state  State
	shapes map[string]shape // by entity
	others []writer         // the target's other subscribers
	err    error            // why the ledger could not be read, as before it is installed; such a plan takes no step
}

// keepsRows is false for a webhook, which has nothing to erase or prune.
func (e *Engine) keepsRows() bool { return !strings.HasPrefix(e.Def.Target.Scheme(), "webhook") }

func (e *Engine) recall(ctx context.Context) memory {
	m, err := e.readMemory(ctx)
	if err != nil {
		return memory{err: err}
	}
	return m
}

func (e *Engine) readMemory(ctx context.Context) (memory, error) {
	s, err := e.State(ctx)
	if err != nil {
		return memory{}, err
	}
	all, _, err := e.readWriters(ctx)
	if err != nil {
		return memory{}, err
	}
	m := memory{state: s, shapes: map[string]shape{}}
	m.others = slices.DeleteFunc(all, func(w writer) bool { return w.Ledger == s.ledger })
	for from, more := "", s.Shapes != ""; more; more = from != "" {
		var entries []target.LedgerEntry
		entries, from, err = e.target.LedgerEntries(ctx, s.ledger, shapeNamespace, from, retryPage)
		if err != nil {
			return memory{}, err
		}
		for _, entry := range entries {
			var saved shape
			if json.Unmarshal(entry.Value, &saved) != nil {
				return memory{}, errDamaged
			}
			m.shapes[entry.Key] = saved
		}
	}
	return m, nil
}

// writtenByOthers returns the columns of a table that other subscribers fill. With foreign, only those of other hubs count.
func (m memory) writtenByOthers(id uint32, foreign bool) (columns []string) {
	for _, w := range m.others {
		if foreign && w.Epoch == m.state.epoch() {
			continue
		}
		for _, written := range w.Tables[id].Columns {
			columns = append(columns, written...)
		}
	}
	return columns
}

// hashTable returns the id of a table that the ledger does not know. Marks outlast a rename, so siblings agree on it.
func hashTable(t target.Table, key []string) uint32 {
	identities := slices.Clone(key)
	for _, c := range t.Columns {
		if i := slices.Index(key, c.Name); i >= 0 {
			identities[i] = c.Identity()
		}
	}
	id := fnv.New32a()
	_, _ = fmt.Fprintf(id, "%q %q", t.Name, identities)
	return id.Sum32()
}

// tableID returns the id of a rule's table, which stays the same when a key column is renamed. A table without fixed columns
// finds a row by the key's values alone, so its id outlasts any change of a key that is the record's own.
func (m memory) tableID(r *rule.Rule, schema wire.Schema) uint32 {
	saved := m.shapes[schema.Entity].Tables[rule.TableName(r.Def)]
	same := func(was, now filledColumn) bool {
		return was.Name == now.Name || was.Copy != "" && was.Copy == now.Copy
	}
	keyedByRecord := len(r.Table.Columns) == 0 && saved.SameKey && r.SameKey
	if keyedByRecord || slices.EqualFunc(saved.Columns[:saved.KeyLen], filledBy(r, schema)[:r.KeyLen], same) {
		return saved.ID
	}
	return hashTable(r.Table, sqltarget.Names(r.Columns[:r.KeyLen]))
}

func filledBy(r *rule.Rule, schema wire.Schema) (columns []filledColumn) {
	for _, o := range r.Outputs(schema) {
		c := filledColumn{Name: o.Name, Kind: o.Kind, Type: o.Type, From: map[string]string{}}
		if now, ok := c.in(r.Table); ok {
			c.Mark = now.ID
		}
		for _, read := range o.Reads {
			c.From[read.Identity()] = read.Name
		}
		if o.Copy && len(r.Def.Columns) == 0 {
			c.Copy = o.Reads[0].Identity()
		}
		columns = append(columns, c)
	}
	return columns
}
