package rule

import (
	"strconv"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule/formula"
)

// Counter tells how many rows a rule makes of a record. It reads only "where" and "each", so it needs no target.
type Counter struct{ rule Rule }

// NewCounter compiles a rule's "where" and "each" for one shape of its entity.
func NewCounter(def config.Rule, schema wire.Schema) (*Counter, error) {
	c := new(Counter)
	scope := formula.Scope{Columns: schema.Columns}
	var err error
	if def.Each != "" {
		c.rule.each, err = formula.CompileList(def.Each, scope)
		if err != nil {
			return nil, err
		}
		scope.List = c.rule.each
	}
	if def.Where != "" {
		c.rule.where, err = formula.CompileCondition(def.Where, scope)
	}
	return c, err
}

// Count returns the number of a record's rows. values is in the order of the schema's columns.
func (c *Counter) Count(values []wire.Value) (int, error) {
	r := &c.rule
	in := &formula.Input{Values: values}
	perItem := r.where != nil && r.where.PerItem
	if r.where != nil && !perItem {
		if ok, err := r.matches(in); !ok {
			return 0, err
		}
	}
	if r.each == nil {
		return 1, nil
	}
	items, err := r.each.Items(in)
	if err != nil || !perItem {
		return len(items), err
	}
	rows := 0
	for i, item := range items {
		in.Item = item
		in.Index = wire.Value{Text: strconv.Itoa(i), Valid: true}
		ok, err := r.matches(in)
		if err != nil {
			return 0, err
		}
		if ok {
			rows++
		}
	}
	return rows, nil
}
