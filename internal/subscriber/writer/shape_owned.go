package writer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

// maxSavedNotes bounds the notes in a checkpoint, which every step writes.
const maxSavedNotes = 20

// Note is a way in which a table differs from its entity, without keeping the entity from flowing.
type Note struct {
	Table   string `json:"table"`
	Text    string `json:"text"`             // with the remedy
	Differs bool   `json:"differs,omitzero"` // the table lacks values, or has withheld ones, so it is not equal to the source
}

func (n Note) String() string { return "table " + n.Table + ": " + n.Text }

// savedNotes returns the notes that a checkpoint keeps, those of differences first.
func savedNotes(notes []Note) []Note {
	differing := slices.DeleteFunc(slices.Clone(notes), func(n Note) bool { return !n.Differs })
	others := slices.DeleteFunc(slices.Clone(notes), func(n Note) bool { return n.Differs })
	saved := append(differing, others...)
	if len(saved) > maxSavedNotes {
		last := &saved[maxSavedNotes-1]
		last.Text += fmt.Sprintf(" (tidings check lists this and %d more)", len(saved)-maxSavedNotes)
		saved = saved[:maxSavedNotes]
	}
	return saved
}

// shapeOwned places a plain copy's columns in a table that tidings must not alter, and notes what the table lacks.
func (f *tableFinder) shapeOwned(ctx context.Context, def config.Rule, schema wire.Schema) {
	name := rule.TableName(def)
	layout := f.layouts[name]
	filled := f.memory.shapes[def.Entity].Tables[name]
	into := placeByName(layout.Table, schema, filled)
	alterer, alters := f.target.(target.Alterer)
	a := target.Alteration{From: layout, Engine: schema.Engine}
	var reasons []string
	lacks := false
	for _, c := range schema.Columns {
		if slices.Contains(layout.Generated, c.Name) {
			continue
		}
		f.place(def.Entity, name, c.Name, into[c.Name])
		change := target.ColumnChange{From: into[c.Name], To: wire.Column{Name: c.Name, Kind: c.Kind, Element: c.Element, Type: c.Type}}
		// A column that was narrow from the start is its owner's choice.
		if was, known := filled.named(change.From); alters && known && was.isRetypedTo(c.Kind, c.Type) {
			change.Retype = alterer.Judge(layout, change.From, schema.Engine, c) == target.Widens
		}
		if change.Retype {
			reasons = append(reasons, fmt.Sprintf("column %s is narrower than its source, which is now %s", change.From, c.Type))
		}
		switch change.From {
		case "":
			lacks = true
			change.To.Nullable = true
			reasons = append(reasons, fmt.Sprintf("it lacks column %s, which is not copied", c.Name))
		case rule.StoredName(layout.Table, c.Name):
			if !change.Retype {
				continue
			}
		default:
			reasons = append(reasons, fmt.Sprintf("the source has renamed %s to %s, which still goes to %[1]s", change.From, c.Name))
		}
		a.Columns = append(a.Columns, change)
	}
	unfilled := f.unfilledColumns(name, filled, into)
	for _, column := range unfilled {
		a.Columns = append(a.Columns, target.ColumnChange{From: column, To: wire.Column{Name: column}, Relax: true})
	}
	if len(unfilled) > 0 && alters {
		f.problems[name] = fmt.Errorf("table %s needs a value for %v, which the hub no longer publishes; "+
			"the entity goes on once you have run this in the target: %s", name, unfilled, scriptOf(ctx, alterer, a))
	}
	if len(reasons) == 0 {
		return
	}
	text := strings.Join(reasons, "; ")
	if alters {
		text += ". To follow the source, run this in the target: " + scriptOf(ctx, alterer, a)
	}
	if def.Create && layout.Handover != "" {
		text += " Or let tidings alter the table from now on: " + layout.Handover + ";"
	}
	f.notes = append(f.notes, Note{Table: name, Text: text, Differs: lacks})
}

// unfilledColumns returns the required columns that a table's only rule has filled, and no longer does.
func (f *tableFinder) unfilledColumns(table string, filled filledTable, into map[string]string) []string {
	rules := slices.DeleteFunc(slices.Clone(f.defs), func(def config.Rule) bool { return rule.TableName(def) != table })
	if len(rules) > 1 {
		return nil
	}
	layout := f.layouts[table]
	placed := slices.Collect(maps.Values(into))
	return slices.DeleteFunc(slices.Clone(layout.Required), func(column string) bool {
		was, _ := filled.named(column)
		return was.Copy == "" || slices.Contains(placed, column) || slices.Contains(layout.Key, column)
	})
}

// placeByName returns the table's column for each of an entity's that has one. A column goes to its own name. Where the table
// lacks that, it goes on to the column that it filled before, which a new namesake at the source therefore does not get.
func placeByName(t target.Table, schema wire.Schema, filled filledTable) map[string]string {
	into := map[string]string{}
	taken := map[string]bool{}
	isFree := func(name string) bool { return hasColumn(t.Columns, name) && !taken[name] }
	for moved := true; moved; {
		moved = false
		for _, c := range schema.Columns {
			was, known := filled.copyOf(c.Identity())
			if !known && schema.Index(c.Identity()) < 0 {
				was.Name = c.Identity()
			}
			if into[c.Name] == "" && !isFree(rule.StoredName(t, c.Name)) && isFree(was.Name) {
				into[c.Name] = was.Name
				taken[was.Name] = true
				moved = true
			}
		}
	}
	for _, c := range schema.Columns {
		if name := rule.StoredName(t, c.Name); into[c.Name] == "" && isFree(name) {
			into[c.Name] = name
		}
	}
	return into
}

// unerasedNotes reports the columns that keep withheld values, because the target does not let them be NULL.
func (p *plan) unerasedNotes(schema wire.Schema, s shape) (notes []Note) {
	for _, bound := range p.rules[schema.Entity] {
		name := rule.TableName(bound.def)
		for _, c := range s.Tables[name].Columns {
			if !c.isWithheld(schema) || !c.Refused && bound.table.nullable(c.Name) {
				continue
			}
			text := fmt.Sprintf("column %s keeps values that the hub now withholds, as it cannot be set to NULL; "+
				"let it be NULL, or drop it", c.Name)
			if c.Refused {
				text = fmt.Sprintf("column %s has rows from which the values that the hub now withholds could not be erased; "+
					"drop it, or remove what refuses NULL and restart tidings", c.Name)
			}
			if c.Refused && s.Tables[name].KeepsRows {
				text = fmt.Sprintf("column %s may keep values that the hub now withholds, in rows of events or of deleted records; "+
					"drop it", c.Name)
			}
			note := Note{Table: name, Text: text, Differs: true}
			if !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	return notes
}
