package writer

import (
	"context"
	"errors"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// presumeShapes adds to a memory the shapes of the entities that were written under ledger format 1, which kept none.
// Without them, a column that is withheld before the entity's first step under this format would keep its values.
func (e *Engine) presumeShapes(ctx context.Context, hub wire.Hub, m memory) error {
	read := e.Reads().Entities
	unknown := slices.DeleteFunc(slices.Clone(hub.Schemas), func(s wire.Schema) bool {
		_, known := m.shapes[s.Entity]
		return known || !slices.Contains(read, s.Entity)
	})
	if m.state.Step == 0 || !slices.ContainsFunc(unknown, func(s wire.Schema) bool { return len(s.Withheld) > 0 }) {
		return nil
	}
	for _, schema := range unknown { // all of them, since one may share a column with another
		written, _, err := e.target.LedgerEntries(ctx, m.state.ledger, recordNamespace(schema.Entity), "", 1)
		if err != nil {
			return err
		}
		if len(written) == 0 {
			continue
		}
		presumed, err := e.presumedShape(ctx, schema)
		if err != nil {
			return err
		}
		if len(presumed.Tables) > 0 {
			m.shapes[schema.Entity] = presumed
		}
	}
	return nil
}

func (e *Engine) presumedShape(ctx context.Context, schema wire.Schema) (shape, error) {
	presumed := shape{Tables: map[string]filledTable{}}
	for _, def := range e.Def.Rules {
		if def.Entity != schema.Entity {
			continue
		}
		name := rule.TableName(def)
		layout, err := describe(ctx, e.target, name)
		_, badName := errors.AsType[target.NameError](err)
		if badName || errors.Is(err, target.ErrNoTable) {
			continue
		}
		if err != nil {
			return shape{}, err
		}
		r, fits := compileAsWritten(def, schema, layout.Table)
		if !fits {
			continue
		}
		t := presumed.Tables[name]
		t.ID = hashTable(layout.Table, sqltarget.Names(r.Columns[:r.KeyLen]))
		t.add(r, schema)
		if layout.Made || len(def.Columns) == 0 { // only then does a column's name tell where its values came from
			t.Columns = append(t.Columns, t.withheldIn(layout.Table, schema)...)
		}
		presumed.Tables[name] = t
	}
	return presumed, nil
}

// compileAsWritten compiles a rule against a table that has not followed its entity yet.
func compileAsWritten(def config.Rule, schema wire.Schema, t target.Table) (*rule.Rule, bool) {
	var placement rule.Placement
	if len(def.Columns) == 0 && len(t.Columns) > 0 {
		placed := placeByName(t, schema, filledTable{})
		placement.Into = map[string]string{}
		for _, c := range schema.Columns {
			placement.Into[c.Name] = placed[c.Name]
		}
	}
	r, err := rule.CompilePlaced(def, schema, t, placement)
	if err != nil {
		r, err = rule.Compile(def, schema, target.Table{Name: t.Name})
	}
	return r, err == nil
}

// withheldIn returns a table's columns that have the name of a withheld one, and that no rule fills. A column that a grant hides
// is not among them: it may have been hidden from the start, and then its namesake has the values of the table's owner.
func (t filledTable) withheldIn(described target.Table, schema wire.Schema) (columns []filledColumn) {
	for _, identity := range schema.Withheld {
		c := filledColumn{Name: rule.StoredName(described, identity), From: map[string]string{identity: identity}, Left: true}
		now, exists := c.in(described)
		listed := slices.ContainsFunc(t.Columns, func(other filledColumn) bool { return other.Name == c.Name })
		if exists && !listed {
			c.Kind, c.Type = now.Kind, now.Type
			columns = append(columns, c)
		}
	}
	return columns
}
