package rule

import (
	"errors"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule/formula"
	"github.com/tidings/tidings/internal/target"
)

// CheckedColumn is one column of a rule, compiled apart from the others.
type CheckedColumn struct {
	wire.Column // the values that it produces
	Formula     *formula.Formula

	OtherKind bool // the table's column is for another kind of value
	Narrower  bool // or is too small for some values of the column that is copied
}

// CheckColumn compiles one column against its table, so that an editor can show each column's problems and values.
func CheckColumn(column config.Column, scope formula.Scope, schema wire.Schema, table target.Table) (CheckedColumn, error) {
	c := compiler{schema: schema, table: table}
	column.Name = c.storedName(column.Name)
	outputs := c.outputs("column", []config.Column{column}, scope)
	if len(c.problems) > 0 {
		return CheckedColumn{}, errors.Unwrap(c.problems[0]) // without its place in the config
	}
	o := outputs[0]
	checked := CheckedColumn{Column: o.Column, Formula: o.formula, OtherKind: incompatible(o.Kind, c.column(o.Name).Kind)}
	checked.Narrower = !checked.OtherKind && len(c.mismatches(outputs)) > 0
	return checked, nil
}
