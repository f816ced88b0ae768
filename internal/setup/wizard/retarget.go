package wizard

import (
	"context"
	"errors"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

// What can be wrong with the name of a target's table.
var (
	ErrTableName = errors.New("not a valid name of a table")
	ErrTableUsed = errors.New("another rule writes this table")
)

// TargetTables lists the tables of a target that no rule writes. It returns none for a target without a catalog.
func (d *Draft) TargetTables(ctx context.Context, s config.Subscriber) (names []string, err error) {
	if !HasFields(s.Target) {
		return nil, nil
	}
	catalog, err := d.openCatalog(s.Target)
	if err != nil {
		return nil, err
	}
	defer catalog.Close()
	tables, err := catalog.Tables(ctx)
	for _, t := range tables {
		if !writes(s.Rules, t.Name) {
			names = append(names, t.Name)
		}
	}
	return names, err
}

func writes(rules []config.Rule, table string) bool {
	return slices.ContainsFunc(rules, func(r config.Rule) bool { return rule.TableName(r) == table })
}

// Retarget makes a subscriber's rule write another table, which is created if the target lacks it.
func (d *Draft) Retarget(ctx context.Context, s *config.Subscriber, index int, name string) error {
	if index >= len(s.Rules) {
		return wire.ErrNotFound
	}
	old := s.Rules[index]
	entities := d.Entities()
	at := slices.IndexFunc(entities, func(e config.Entity) bool { return e.Name == old.Entity })
	switch {
	case at < 0:
		return wire.ErrNotFound
	case name == rule.TableName(old):
		return nil
	case name == "":
		return ErrTableName
	case writes(s.Rules, name):
		return ErrTableUsed
	}
	described, err := d.describe(ctx, entities[at:at+1])
	if err != nil {
		return err
	}
	destination, err := d.in.Engines().Target(*s, d.Hub.Name, d.in.File.Store)
	if err != nil {
		return err
	}
	defer destination.Close()
	table, err := destination.Describe(ctx, name)
	if _, bad := errors.AsType[target.NameError](err); bad {
		return ErrTableName
	}
	if err != nil && !errors.Is(err, target.ErrNoTable) {
		return err
	}
	table.Name = name
	s.Rules[index] = retargeted(old, described[0].Schema, table)
	return nil
}

// retargeted returns a rule for another table, which has no columns if it is missing. No column that the rule
// masks or leaves out becomes a plain copy.
func retargeted(r config.Rule, schema wire.Schema, table target.Table) config.Rule {
	r.Table = table.Name
	r.Create = len(table.Columns) == 0
	switch {
	case r.Create:
		return r
	case len(r.Columns) == 0:
		drafted, _, _ := rule.Draft(schema, table)
		r.Columns = drafted.Columns
		r.Key = drafted.Key
		return r
	}
	var written wire.Schema
	for _, c := range r.Columns {
		written.Columns = append(written.Columns, wire.Column{Name: c.Name})
	}
	drafted, unmatched, _ := rule.Draft(written, table)
	if len(drafted.Columns) == 0 {
		return r // all names match, or none does and the mapping step says so
	}
	var columns []config.Column
	for _, c := range r.Columns {
		if i := slices.IndexFunc(drafted.Columns, func(to config.Column) bool { return to.Value == c.Name }); i >= 0 {
			c.Name = drafted.Columns[i].Name
		} else if slices.Contains(unmatched, c.Name) && schema.Index(c.Value) >= 0 {
			continue // a plain copy without a partner; a formula stays, to be corrected
		}
		columns = append(columns, c)
	}
	r.Columns = columns
	r.Key = drafted.Key
	return r
}
