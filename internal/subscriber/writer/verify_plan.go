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
)

// snapshots is a target whose transactions can only read.
type snapshots struct {
	target.Target
	target.Snapshotter
}

func (s snapshots) Begin(ctx context.Context, subscriber string, step int64) (target.Tx, error) {
	return s.BeginSnapshot(ctx, subscriber, step)
}

// reader returns an engine for the same subscriber, whose transactions neither write nor lock.
func (e *Engine) reader() *Engine {
	to := e.target
	if snapshotter, ok := to.(target.Snapshotter); ok {
		to = snapshots{Target: to, Snapshotter: snapshotter}
	}
	reader := New(e.Def, e.Feed, to)
	reader.Declared = e.Declared
	reader.Site = e.Site
	reader.Writers = e.Writers
	reader.identity.Store(e.identity.Load())
	return reader
}

// comparablePlan compiles the rules of the tables that can be compared, and returns a difference for each other table.
// It creates nothing.
func (e *Engine) comparablePlan(ctx context.Context, hub wire.Hub) (*plan, []Difference, error) {
	unusable, err := e.missingTables(ctx)
	if err != nil {
		return nil, nil, err
	}
	def := e.Def
	for {
		def.Rules = slices.DeleteFunc(slices.Clone(def.Rules), func(r config.Rule) bool { return hasTable(unusable, rule.TableName(r)) })
		p, tables, err := e.compileRules(ctx, hub, def.Rules)
		if err == nil && len(tables.alter) > 0 {
			for _, a := range tables.alter {
				const reason = "it is not altered to follow its rules yet; see tidings status"
				unusable = append(unusable, Difference{Fault: Unusable, Table: a.table, Reason: reason})
			}
			continue
		}
		problems, ok := errors.AsType[RuleErrors](err)
		if !ok {
			return p, unusable, err
		}
		for _, problem := range problems {
			name := rule.TableName(def.Rules[problem.Index])
			if !hasTable(unusable, name) {
				unusable = append(unusable, Difference{Fault: Unusable, Table: name, Reason: problem.Err.Error()})
			}
		}
	}
}

// missingTables returns the absent tables that rules ask to have created. To compile, those look as if they were there.
func (e *Engine) missingTables(ctx context.Context) (missing []Difference, err error) {
	for _, def := range e.Def.Rules {
		name := rule.TableName(def)
		if !def.Create || hasTable(missing, name) {
			continue
		}
		t, err := e.target.Describe(ctx, name)
		if errors.Is(err, target.ErrNoTable) || t.Presence == target.Absent {
			reason := fmt.Sprintf("the target has no table %s; verify --repair creates and loads it", name)
			missing = append(missing, Difference{Fault: Unusable, Table: name, Reason: reason})
		} else if err != nil {
			return nil, err
		}
	}
	return missing, nil
}

func hasTable(differences []Difference, table string) bool {
	return slices.ContainsFunc(differences, func(d Difference) bool { return d.Table == table })
}

// restoreTables does now what the subscriber's next review would: it creates the missing tables that rules ask for, starts
// their load, and ends the stalls whose cause is gone. It returns the tables that it has created.
func (e *Engine) restoreTables(ctx context.Context) ([]Difference, error) {
	before, err := e.missingTables(ctx)
	if err != nil {
		return nil, err
	}
	e.InvalidatePlan()
	s, err := e.State(ctx)
	if err != nil {
		return nil, err
	}
	if !s.Outdated {
		err = e.Review(ctx, s)
	}
	if err != nil && !errors.Is(err, target.ErrStale) {
		return nil, err
	}
	after, err := e.missingTables(ctx)
	var created []Difference
	for _, d := range before {
		if !hasTable(after, d.Table) {
			created = append(created, Difference{Fault: Unusable, Table: d.Table, Reason: "the table was missing", Mended: true})
		}
	}
	return created, err
}
