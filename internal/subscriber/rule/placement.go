package rule

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule/formula"
	"github.com/tidings/tidings/internal/target"
)

// Placement is what migrations have done to the names that a rule relies on. The zero Placement changes nothing.
type Placement struct {
	// Into has the target column of each column of a plain copy, by the entity's name for it. "" leaves the column out.
	Into map[string]string

	// Former has the identity of the column that once had a name.
	Former map[string]string
}

// Output is a target column that a rule fills.
type Output struct {
	wire.Column
	Copy  bool          // its value is that of the only column that it reads
	Reads []wire.Column // of the entity
}

// Outputs returns Columns with what each is made from. schema is the one that the rule was compiled for.
func (r *Rule) Outputs(schema wire.Schema) []Output {
	outputs := make([]Output, len(r.Columns))
	for i, value := range r.values {
		outputs[i] = Output{Column: r.Columns[i], Copy: value.Copy >= 0}
		reads := value.Reads
		if value.Copy >= 0 {
			reads = []int{value.Copy}
		}
		for _, read := range reads {
			outputs[i].Reads = append(outputs[i].Reads, schema.Columns[read])
		}
	}
	return outputs
}

// StoredName returns the name that a column has in a table, which differs if it is too long for PostgreSQL.
func StoredName(table target.Table, name string) string {
	c := compiler{table: table}
	return c.storedName(name)
}

// failExpression reports an expression that does not compile. label names it in the message, and setting in the config.
func (c *compiler) failExpression(label, setting string, err error) {
	unknown, ok := errors.AsType[*formula.UnknownColumnError](err)
	if !ok {
		c.fail(setting, "%s: %w", label, err)
		return
	}
	identity, known := c.placement.Former[unknown.Name]
	if !known {
		identity = unknown.Name
	}
	i := c.schema.Find(identity)
	if i < 0 {
		c.fail(setting, "%s: %w", label, err)
		return
	}
	renamed := fmt.Errorf("the source has renamed column %q to %q; write the new name in the rule", unknown.Name, c.schema.Columns[i].Name)
	c.fail(setting, "%s: %w", label, renamed)
}

// ForEarlier compiles the rule for the records of an earlier shape than current, for which it was compiled.
// Columns are matched by identity. The result leaves alone the target columns that need a value which such a record lacks.
func (r *Rule) ForEarlier(current, earlier wire.Schema) (*Rule, error) {
	schema := underCurrentNames(current, earlier)
	placement := Placement{Into: map[string]string{}}
	for _, column := range schema.Columns {
		placement.Into[column.Name] = ""
	}
	for from, into := range r.Copied(current) {
		placement.Into[from] = into
	}
	compiled, err := CompilePlaced(r.Def, schema, r.Table, placement)
	if err != nil {
		return nil, err
	}
	lacks := func(f *formula.Formula) bool {
		return f != nil && slices.ContainsFunc(f.Reads, func(i int) bool { return i >= len(earlier.Columns) })
	}
	if lacks(compiled.where) || lacks(compiled.each) {
		return nil, errors.New("the rule chooses its rows by a column that the record lacks")
	}
	var kept []output
	for i, column := range compiled.Columns {
		switch {
		case !lacks(compiled.values[i]):
			kept = append(kept, output{Column: column, formula: compiled.values[i]})
		case i < compiled.KeyLen || slices.Contains(r.Table.Required, column.Name):
			return nil, fmt.Errorf("column %s needs a value that the record lacks", column.Name)
		}
	}
	compiled.Columns, compiled.values = unzip(kept)
	compiled.padded = (&compiler{table: r.Table}).padded(kept)
	return compiled, nil
}

// underCurrentNames returns an earlier schema whose columns have their current names, followed by the columns that it lacks.
// A column that is gone gets a name which no rule can read. A key column is the same one for as long as it keeps its name.
func underCurrentNames(current, earlier wire.Schema) wire.Schema {
	schema := earlier
	schema.Columns = slices.Clone(earlier.Columns)
	schema.Key = slices.Clone(earlier.Key)
	taken := make([]bool, len(current.Columns))
	for i, column := range earlier.Columns {
		at := current.Find(column.Identity())
		inKey := slices.Index(earlier.Key, column.Name)
		if at < 0 && inKey >= 0 && slices.Contains(current.Key, column.Name) {
			at = current.Index(column.Name)
		}
		name := fmt.Sprintf("\x00%d", i)
		if at >= 0 && !taken[at] {
			taken[at] = true
			name = current.Columns[at].Name
		}
		schema.Columns[i].Name = name
		if inKey >= 0 {
			schema.Key[inKey] = name
		}
	}
	for at, column := range current.Columns {
		if !taken[at] {
			schema.Columns = append(schema.Columns, column)
		}
	}
	return schema
}

// Compile is CompilePlaced for a table whose columns have the names that the rule gives them.
func Compile(def config.Rule, schema wire.Schema, table target.Table) (*Rule, error) {
	return CompilePlaced(def, schema, table, Placement{})
}
