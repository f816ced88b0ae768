package writer

import (
	"context"
	"errors"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

// Destination is the table that a rule writes, as it is now. One that does not exist has only a name.
type Destination struct {
	target.Table
	Placement rule.Placement

	Missing bool
	Follows bool // the rule decides which columns it has: tidings creates and alters it, or it has no fixed columns
}

// Destination describes a rule's table, whether or not the rule fits it. It changes nothing.
func (e *Engine) Destination(ctx context.Context, def config.Rule, schema wire.Schema) (Destination, error) {
	name := rule.TableName(def)
	layout, err := describe(ctx, e.target, name)
	if errors.Is(err, target.ErrNoTable) {
		return Destination{Table: target.Table{Name: name}, Missing: true, Follows: true}, nil
	}
	if err != nil {
		return Destination{}, err
	}
	d := Destination{Table: layout.Table, Follows: layout.Made || len(layout.Columns) == 0}
	if !d.Follows && len(def.Columns) == 0 {
		tables := e.newTableFinder(ctx, []config.Rule{def})
		tables.found[name] = layout.Table
		tables.layouts[name] = layout
		tables.shapeOwned(ctx, def, schema)
		d.Placement = tables.placement(def)
	}
	return d, nil
}
