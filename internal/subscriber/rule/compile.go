package rule

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule/formula"
	"github.com/tidings/tidings/internal/target"
)

// compiler gathers all the problems of one rule.
type compiler struct {
	written  config.Rule
	def      config.Rule // with the names that the table has
	schema   wire.Schema
	table    target.Table
	problems []error

	placement Placement
}

// output is a target column with its formula, which is nil if that did not compile.
type output struct {
	wire.Column
	formula *formula.Formula
}

func find(outputs []output, name string) int {
	return slices.IndexFunc(outputs, func(o output) bool { return o.Name == name })
}

// CompilePlaced checks a rule against the entity's schema and the real target table, which has only a name
// in a target without fixed columns. Its error joins all problems, each with its remedy.
func CompilePlaced(def config.Rule, schema wire.Schema, table target.Table, placement Placement) (*Rule, error) {
	c := compiler{written: def, schema: schema, table: table, placement: placement}
	c.def = c.withStoredNames(def)
	r := &Rule{Def: def, Table: table}
	scope := formula.Scope{Columns: schema.Columns}
	var err error
	if def.Each != "" {
		r.each, err = formula.CompileList(def.Each, scope)
		if err != nil {
			c.failExpression("each", "each", err)
			r.each, _ = formula.CompileList(`json("[]")`, scope) // so that the columns can be checked
		}
		scope.List = r.each
	}
	if def.Where != "" {
		r.where, err = formula.CompileCondition(def.Where, scope)
		if err != nil {
			c.failExpression("where", "where", err)
		}
	}
	live := c.outputs(liveLabel, c.def.Columns, scope)
	if len(def.Columns) == 0 {
		live = c.copies()
	}
	key := c.key(live)
	deleted := c.deleted(key)
	live = append(live, c.resets(live, deleted)...)
	if len(c.problems) > 0 {
		return nil, errors.Join(c.problems...)
	}

	// Key columns come first, in the key's order. The index of any other is -1, which is the greatest uint.
	rank := func(o output) uint { return uint(slices.Index(key, o.Name)) }
	slices.SortStableFunc(live, func(a, b output) int { return cmp.Compare(rank(a), rank(b)) })
	r.Columns, r.values = unzip(live)
	r.Deleted, r.deleted = unzip(deleted)
	r.KeyLen = len(key)
	r.Mismatches = c.mismatches(live)
	r.padded = c.padded(live)
	paddedKey := len(r.padded) > 0 && r.padded[0] < r.KeyLen
	r.SameKey = r.each == nil && !paddedKey && slices.EqualFunc(live[:r.KeyLen], schema.Key, c.isCopyOf)
	return r, nil
}

// Create returns the table for a rule that says "create: true". A plain copy keeps its column's
// type. Only the key is NOT NULL, so that other rules can share the row.
func Create(def config.Rule, schema wire.Schema) (target.Table, error) {
	r, err := Compile(def, schema, target.Table{Name: TableName(def)})
	if err != nil {
		return target.Table{}, err
	}
	table := target.Table{Name: r.Table.Name, Engine: schema.Engine, Columns: r.Columns}
	for i, column := range r.Columns {
		table.Columns[i].Nullable = i >= r.KeyLen
		if copied := r.values[i].Copy; copied >= 0 && len(def.Columns) == 0 {
			table.Columns[i].ID = schema.Columns[copied].ID
		}
		if i < r.KeyLen {
			table.Key = append(table.Key, column.Name)
		}
	}
	return table, nil
}

func (c *compiler) hasFixedColumns() bool { return len(c.table.Columns) > 0 }

func (c *compiler) isCopyOf(o output, column string) bool {
	return o.formula != nil && o.formula.Copy >= 0 && c.schema.Columns[o.formula.Copy].Name == column
}

// column returns a column of the target, or the zero one where it has no such column or none at all.
func (c *compiler) column(name string) wire.Column {
	if i := slices.IndexFunc(c.table.Columns, func(t wire.Column) bool { return t.Name == name }); i >= 0 {
		return c.table.Columns[i]
	}
	return wire.Column{}
}

// outputs compiles a list of columns. label names the list in errors.
func (c *compiler) outputs(label string, columns []config.Column, scope formula.Scope) []output {
	var outputs []output
	for _, column := range columns {
		into := c.column(column.Name)
		if c.table.JSON {
			into.Kind = wire.JSON
		}
		if find(outputs, column.Name) >= 0 {
			c.failColumn(label, column.Name, "is given twice; keep one of the two")
		}
		if slices.Contains(c.table.Generated, column.Name) {
			c.failColumn(label, column.Name, "the target generates this column; remove it from the rule")
		} else if c.hasFixedColumns() && into.Name == "" {
			c.failColumn(label, column.Name, "the table has no such column that can be written; %s",
				c.suggest(column.Name, "add it there, or remove it from the rule"))
		}
		f, err := formula.Compile(column.Value, scope, into.Kind)
		if err != nil {
			c.failExpression(label+" "+column.Name, c.settingOf(label, column.Name), err)
			outputs = append(outputs, output{Column: wire.Column{Name: column.Name}})
			continue
		}
		outputs = append(outputs, c.output(label, column.Name, f, into))
	}
	return outputs
}

// copies returns the outputs of a rule without "columns": each of the entity's columns, under its own name
// unless it is placed elsewhere. A column that the target generates is left to it.
func (c *compiler) copies() []output {
	var outputs []output
	for i, column := range c.schema.Columns {
		name, placed := c.placement.Into[column.Name]
		if !placed {
			name = c.storedName(column.Name)
		}
		if name == "" || slices.Contains(c.table.Generated, column.Name) {
			continue
		}
		into := c.column(name)
		if find(outputs, name) >= 0 {
			c.fail("", `column %s: PostgreSQL cuts its name to that of another column; give each its own name under "columns"`, column.Name)
		}
		if c.hasFixedColumns() && into.Name == "" {
			c.fail("", `column %s: the table has no such column that can be written; `+
				`list the wanted ones under "columns", or add it to the table`, column.Name)
		}
		outputs = append(outputs, c.output(liveLabel, name, formula.CopyOf(c.schema.Columns, i), into))
	}
	return outputs
}

// output derives a column's type from its formula, and checks that the target column can take it.
func (c *compiler) output(label, name string, f *formula.Formula, into wire.Column) output {
	column := wire.Column{Name: name, Kind: f.Kind, Element: f.Element, Nullable: true}
	switch {
	case f.Copy >= 0:
		column.Type = c.schema.Columns[f.Copy].Type
		column.Nullable = c.schema.Columns[f.Copy].Nullable
	case f.Kind == "":
		column.Kind = cmp.Or(into.Kind, wire.Text)
		column.Element = into.Element
		if into.Name != "" && !into.Nullable {
			c.failColumn(label, name, "is always NULL, which the table forbids; give it a value")
		}
	}
	// SQLite's columns take any value, whatever their declared type.
	if c.table.Engine != "sqlite" && (isTime(column.Kind) && isNumber(into.Kind) || isNumber(column.Kind) && isTime(into.Kind)) {
		c.failColumn(label, name,
			"gives %s values, which the type %s cannot take; convert them with unix(), fromUnix(), format() or date()",
			column.Kind, into.Type)
	}
	return output{Column: column, formula: f}
}

func isTime(k wire.Kind) bool {
	return k == wire.Date || k == wire.Time || k == wire.Timestamp || k == wire.Instant
}

func isNumber(k wire.Kind) bool {
	return k == wire.Bool || k == wire.Int || k == wire.BigInt || k == wire.Decimal || k == wire.Float
}

func (c *compiler) suggest(name, otherwise string) string {
	for _, column := range c.table.Columns {
		if formula.Fold(column.Name) == formula.Fold(name) {
			return "write it as " + column.Name
		}
	}
	return otherwise
}

// deleted compiles the columns that a soft delete writes.
func (c *compiler) deleted(key []string) []output {
	switch soft := c.def.Delete == config.DeleteSoft; {
	case soft && len(c.def.Deleted) == 0:
		c.fail("delete", `delete: a soft delete writes nothing; add "deleted", such as deleted: {removed: "true"}`)
	case !soft && len(c.def.Deleted) > 0:
		c.fail("deleted", `deleted: has no use without "delete: soft"; add that, or remove "deleted"`)
	}
	deleted := c.outputs(deletedLabel, c.def.Deleted, formula.Scope{Clock: true})
	for _, o := range deleted {
		if slices.Contains(key, o.Name) {
			c.failColumn(deletedLabel, o.Name,
				"is part of the key, which a soft delete keeps; mark the row in another column")
		}
	}
	return deleted
}

// resets returns a NULL output for each column that only a soft delete writes, so that a record which
// comes back no longer looks deleted.
func (c *compiler) resets(live, deleted []output) []output {
	var resets []output
	null, _ := formula.Compile("null", formula.Scope{}, "")
	for _, o := range deleted {
		if find(live, o.Name) >= 0 {
			continue
		}
		if into := c.column(o.Name); into.Name != "" && !into.Nullable {
			c.failColumn(deletedLabel, o.Name,
				`a live row would set it to NULL, which the table forbids; give its live value under "columns"`)
		}
		resets = append(resets, output{Column: o.Column, formula: null})
	}
	return resets
}

func unzip(outputs []output) (columns []wire.Column, formulas []*formula.Formula) {
	for _, o := range outputs {
		columns = append(columns, o.Column)
		formulas = append(formulas, o.formula)
	}
	return columns, formulas
}

func list(names []string) string { return "[" + strings.Join(names, ", ") + "]" }
