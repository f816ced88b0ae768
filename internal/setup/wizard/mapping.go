package wizard

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

// Mapping says where one of the task's tables goes in a target, and what needs attention there.
type Mapping struct {
	Entity      string
	SourceTable string
	Rule        int // its index among the subscriber's rules; -1 if it has none
	TargetTable string
	Exists      bool // the target has the table
	Whole       bool // the rule copies every column, also those that are added later
	Columns     int  // how many it writes

	Problem  string   // why the rule cannot be applied
	Required []string // the target's columns that need a value, and get none
	Unread   []string // the source's columns that have no partner in an existing table
	Personal []string // the source's columns that look private, and are copied as they are
}

// Blocked reports whether the mapping cannot work as it is.
func (m Mapping) Blocked() bool { return m.Problem != "" || len(m.Required) > 0 }

// NeedsAttention reports whether someone should look at the mapping before it is applied.
func (m Mapping) NeedsAttention() bool { return m.Blocked() || len(m.Unread)+len(m.Personal) > 0 }

// Mappings checks a subscriber's rules against both databases. The tables that it has no rule for come last.
func (d *Draft) Mappings(ctx context.Context, s config.Subscriber) ([]Mapping, error) {
	entities := d.Entities()
	described, err := d.describe(ctx, entities)
	if err != nil {
		return nil, err
	}
	destination, err := d.in.Engines().Target(s, d.Hub.Name, d.in.File.Store)
	if err != nil {
		return nil, err
	}
	defer destination.Close()
	mappings := make([]Mapping, len(s.Rules))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelQueries)
	for i, r := range s.Rules {
		at := slices.IndexFunc(entities, func(e config.Entity) bool { return e.Name == r.Entity })
		if at < 0 {
			continue // the rule for all entities
		}
		m := &mappings[i]
		*m = Mapping{Entity: r.Entity, SourceTable: entities[at].Table, Rule: i, TargetTable: rule.TableName(r)}
		m.Problem = described[at].broken
		if m.Problem == "" {
			group.Go(func() error { return m.check(ctx, destination, r, described[at].Schema) })
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	mappings = slices.DeleteFunc(mappings, func(m Mapping) bool { return m.Entity == "" })
	for _, e := range entities {
		if !e.Events && !s.HasOwnRule(e.Name) {
			mappings = append(mappings, Mapping{Entity: e.Name, SourceTable: e.Table, Rule: -1})
		}
	}
	return mappings, nil
}

// check fills in what the target says of a rule. It fails only if the target cannot be asked.
func (m *Mapping) check(ctx context.Context, destination target.Target, def config.Rule, schema wire.Schema) error {
	table, err := destination.Describe(ctx, m.TargetTable)
	m.Exists = err == nil
	_, badName := errors.AsType[target.NameError](err)
	switch {
	case errors.Is(err, target.ErrNoTable) && def.Create:
		table = target.Table{Name: m.TargetTable}
	case errors.Is(err, target.ErrNoTable) || badName:
		m.Problem = err.Error()
		return nil
	case err != nil:
		return err
	}
	m.compare(def, schema, table)
	return nil
}

func (m *Mapping) compare(def config.Rule, schema wire.Schema, table target.Table) {
	compiled, err := rule.Compile(def, schema, table)
	if err != nil && !def.Create {
		m.Problem = err.Error()
		return
	}
	if err != nil { // apply may add the missing columns to a table that it made
		compiled, err = rule.Compile(def, schema, target.Table{Name: table.Name})
	}
	if err != nil {
		m.Problem = err.Error()
		return
	}
	m.Whole = len(def.Columns) == 0
	m.Columns = len(compiled.Columns)
	for _, name := range table.Required {
		if !slices.ContainsFunc(compiled.Columns, func(c wire.Column) bool { return c.Name == name }) {
			m.Required = append(m.Required, name)
		}
	}
	m.Personal = personalCopies(def, schema)
	if drafted, unread, _ := rule.Draft(schema, table); !def.Create && config.Same(drafted.Columns, def.Columns) {
		m.Unread = unread // once someone has edited the rule, a column that it leaves out is a choice
	}
}
