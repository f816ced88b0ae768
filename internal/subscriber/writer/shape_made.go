package writer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

// design works out how a table that tidings made must change, so that it has what its rules write.
type design struct {
	layout  target.Layout
	alterer target.Alterer
	engine  string
	foreign []string // the columns that subscribers of other hubs fill, whose sources migrate at other times

	slots  []*slot // the table's columns, then those to add
	key    []*slot // nil while the key stays
	refill []string
}

// slot is one column of a design.
type slot struct {
	was    wire.Column         // zero for one to add
	change target.ColumnChange // its To.Name is the column's name from now on
	users  []string            // the entities that fill it
	pinned bool                // a rule names it
	lossy  *wire.Column        // the source that it cannot be widened for
}

// want is a column that a rule writes.
type want struct {
	rule.Output
	entity string
	plain  bool // it belongs to a plain copy, and its Identity is its source's
	inKey  bool
	filled filledTable
	slot   *slot
}

// remembered returns the column as the entity last filled it.
func (w *want) remembered() (filledColumn, bool) {
	if c, ok := w.filled.copyOf(w.Identity()); ok && w.plain {
		return c, true
	}
	if w.slot == nil || w.plain && !w.inKey {
		return filledColumn{}, false
	}
	return w.filled.named(w.slot.was.Name)
}

// wantsOf returns the columns that a rule writes, the key first, or none if it does not compile.
func (f *tableFinder) wantsOf(def config.Rule, schema wire.Schema) (wants []*want) {
	name, plain := rule.TableName(def), len(def.Columns) == 0
	layout := f.layouts[name]
	if !plain && len(def.Key) == 0 {
		def.Key = layout.Key
	}
	r, err := rule.Compile(def, schema, target.Table{Name: name})
	if err != nil && !plain && slices.Equal(def.Key, layout.Key) { // the rule may give the key columns other names
		def.Key = nil
		r, err = rule.Compile(def, schema, target.Table{Name: name})
	}
	if err != nil {
		return nil
	}
	for i, o := range r.Outputs(schema) {
		if slices.Contains(layout.Generated, o.Name) {
			continue
		}
		w := &want{Output: o, entity: def.Entity, plain: plain && o.Copy, inKey: i < r.KeyLen}
		w.filled = f.memory.shapes[def.Entity].Tables[name]
		if w.plain {
			w.ID = o.Reads[0].ID
		}
		wants = append(wants, w)
	}
	return wants
}

// shapeMade designs a table that tidings made, and describes it as it will be once it is altered.
func (f *tableFinder) shapeMade(ctx context.Context, name string, defs []config.Rule, schemas map[string]wire.Schema) error {
	d := &design{layout: f.layouts[name], alterer: f.target.(target.Alterer)}
	id := f.idOf(name, defs[0].Entity)
	d.foreign = f.memory.writtenByOthers(id, true)
	for _, c := range d.layout.Columns {
		d.slots = append(d.slots, &slot{was: c, change: target.ColumnChange{From: c.Name, To: wire.Column{Name: c.Name}}})
	}
	var wants []*want
	for _, def := range defs {
		own := f.wantsOf(def, schemas[def.Entity])
		if own == nil { // compiling the rule says why
			return nil
		}
		if !schemas[def.Entity].Events {
			d.engine = schemas[def.Entity].Engine
		}
		wants = append(wants, own...)
	}
	d.match(wants)
	followsKey := len(defs) == 1 && len(defs[0].Columns) == 0 && len(defs[0].Key) == 0
	if followsKey {
		d.reuseKey(wants, schemas[defs[0].Entity])
	}
	d.rename(wants)
	for _, w := range wants {
		if w.slot == nil {
			d.add(w)
		}
	}
	if followsKey {
		d.rekey(wants)
	}
	if err := d.checkSharedKey(f.memory.foreignWriters(id)); err != nil {
		return err
	}
	for _, w := range wants {
		d.retype(w)
	}
	d.relax(wants)
	for _, w := range wants {
		if w.plain {
			f.place(w.entity, name, w.Name, w.slot.change.To.Name)
		}
	}
	return f.adopt(ctx, name, d, f.memory.writtenByOthers(id, false))
}

// rekey follows a plain copy's source to another key.
func (d *design) rekey(wants []*want) {
	var key []*slot
	var was []string
	for _, w := range wants {
		if w.inKey {
			key = append(key, w.slot)
			was = append(was, w.slot.was.Name)
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(was)), slices.Sorted(slices.Values(d.layout.Key))) {
		d.key = key
	}
}

// retype widens a column for its source. A type that it cannot be widened for is lossy only if the source has changed to it,
// since the user may have chosen the column's type on purpose.
func (d *design) retype(w *want) {
	s := w.slot
	was, known := w.remembered()
	changed := known && (was.Kind != w.Kind || was.Type != w.Type)
	if s.was.Name == "" || s.change.Retype || !w.Copy && (!changed || len(w.Reads) == 0) {
		return
	}
	switch d.alterer.Judge(d.layout, s.was.Name, d.engine, w.Column) {
	case target.Fits:
	case target.Widens:
		s.change.Retype = true
		s.change.To.Kind, s.change.To.Element, s.change.To.Type = w.Kind, w.Element, w.Type
	case target.Lossy:
		if changed {
			s.lossy = &w.Column
		}
	}
}

// relax lets a column be NULL if its source may be, or is gone.
func (d *design) relax(wants []*want) {
	for _, s := range d.slots {
		inKey := slices.Contains(d.key, s) || d.key == nil && slices.Contains(d.layout.Key, s.was.Name)
		if s.was.Name == "" || s.was.Nullable || inKey {
			continue
		}
		s.change.Relax = slices.ContainsFunc(wants, func(w *want) bool {
			_, wasFilled := w.filled.named(s.was.Name)
			return w.slot == s && w.Copy && w.Nullable || len(s.users) == 0 && wasFilled
		})
	}
}

// alteration returns the changes that tidings may make by itself.
func (d *design) alteration() target.Alteration {
	a := target.Alteration{From: d.layout, Engine: d.engine}
	for _, s := range d.slots {
		if s.change != (target.ColumnChange{From: s.was.Name, To: wire.Column{Name: s.was.Name}}) {
			a.Columns = append(a.Columns, s.change)
		}
	}
	for _, s := range d.key {
		a.Key = append(a.Key, s.change.To.Name)
	}
	return a
}

// altered describes the table as the alteration will leave it, well enough to compile its rules.
func (d *design) altered() target.Table {
	t := d.layout.Table
	t.Columns = nil
	t.Required = nil
	renamed := map[string]string{}
	for _, s := range d.slots {
		c := s.was
		if s.was.Name == "" || s.change.Retype { // without a type, no mismatch is reported
			c = wire.Column{Kind: s.change.To.Kind, Element: s.change.To.Element, Nullable: s.was.Name == "" || s.was.Nullable}
		}
		c.Name = s.change.To.Name
		c.ID = cmp.Or(s.change.To.ID, s.was.ID)
		c.Nullable = c.Nullable || s.change.Relax
		t.Columns = append(t.Columns, c)
		renamed[s.was.Name] = c.Name
		if slices.Contains(d.layout.Required, s.was.Name) && !s.change.Relax {
			t.Required = append(t.Required, c.Name)
		}
	}
	t.Key = d.alteration().Key
	if t.Key == nil {
		for _, name := range d.layout.Key {
			t.Key = append(t.Key, renamed[name])
		}
	}
	return t
}

// lossyError says what an operator must run before the table can follow, or is nil.
func (d *design) lossyError(ctx context.Context) error {
	a := target.Alteration{From: d.layout, Engine: d.engine}
	var reasons []string
	for _, s := range d.slots {
		if s.lossy == nil {
			continue
		}
		to := wire.Column{Name: s.was.Name, Kind: s.lossy.Kind, Element: s.lossy.Element, Type: s.lossy.Type}
		a.Columns = append(a.Columns, target.ColumnChange{From: s.was.Name, To: to, Retype: true})
		source := cmp.Or(to.Type, string(to.Kind))
		reasons = append(reasons, fmt.Sprintf("column %s is %s and its source is now %s", s.was.Name, s.was.Type, source))
	}
	if len(reasons) == 0 {
		return nil
	}
	return fmt.Errorf("table %s: %s, a change that could lose data; the entity goes on once you have run this in the target: %s",
		d.layout.Name, strings.Join(reasons, ", "), scriptOf(ctx, d.alterer, a))
}

// scriptOf returns an alteration's statements on one line, for a message.
func scriptOf(ctx context.Context, alterer target.Alterer, a target.Alteration) string {
	statements, err := alterer.AlterScript(ctx, a)
	if err != nil {
		return fmt.Sprintf("(no statement could be written: %v)", err)
	}
	return strings.Join(statements, "; ") + ";"
}
