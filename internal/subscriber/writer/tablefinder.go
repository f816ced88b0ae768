package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// tableFinder describes each table once, and drafts those that are to be created.
type tableFinder struct {
	shaping

	target   target.Target
	found    map[string]target.Table
	problems map[string]error

	create  []target.Table // the missing tables, and those without fixed columns, which might be missing
	missing bool           // at least one table is known to be missing
	absent  []string       // those tables, as their rules name them
}

// draft describes each rule's table, and designs those that rules with "create: true" need.
func (f *tableFinder) draft(ctx context.Context, defs []config.Rule, schemas map[string]wire.Schema) error {
	drafted := map[string]int{} // index in f.create, by table name
	for _, def := range defs {
		name := rule.TableName(def)
		if _, seen := f.found[name]; !seen {
			layout, err := describe(ctx, f.target, name)
			if badName, ok := errors.AsType[target.NameError](err); ok {
				f.problems[name] = badName
				continue
			}
			if errors.Is(err, target.ErrNoTable) {
				f.problems[name] = fmt.Errorf(`the target has no table %s; create it, or add "create: true" to the rule`, name)
			} else if err != nil {
				return err
			}
			f.found[name] = layout.Table
			f.layouts[name] = layout
		}
		schema, known := schemas[def.Entity]
		at, merging := drafted[name]
		exists := len(f.found[name].Columns) > 0 && !merging
		if !def.Create || !known || exists {
			continue
		}
		schemaless := f.problems[name] == nil && len(f.found[name].Columns) == 0
		t, err := rule.Create(def, schema)
		if err != nil {
			if !schemaless { // for a schemaless table, compiling the rule reports the same error
				f.problems[name] = err
			}
			continue
		}
		if merging {
			f.create[at] = merged(f.create[at], t)
		} else {
			at = len(f.create)
			drafted[name] = at
			f.create = append(f.create, t)
		}
		if !schemaless {
			f.found[name] = f.create[at]
			f.problems[name] = nil
		}
		if !schemaless || f.found[name].Presence == target.Absent {
			f.missing = true
			f.absent = append(f.absent, name)
		}
	}
	return nil
}

// merged gives a table another rule's columns too. Either rule may write a row first, so only the
// key can be required.
func merged(t, other target.Table) target.Table {
	for _, c := range other.Columns {
		i := slices.Index(sqltarget.Names(t.Columns), c.Name)
		switch {
		case i < 0:
			t.Columns = append(t.Columns, c)
		case t.Columns[i].Type != c.Type && !sqltarget.Unsigned(t.Columns[i]):
			t.Columns[i].Type = "" // the widest type of its kind holds the values of both
		}
	}
	for i, c := range t.Columns {
		t.Columns[i].Nullable = !slices.Contains(t.Key, c.Name)
	}
	return t
}

func (f *tableFinder) find(def config.Rule) (target.Table, error) {
	return f.found[rule.TableName(def)], f.problems[rule.TableName(def)]
}
