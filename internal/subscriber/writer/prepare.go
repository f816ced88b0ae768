package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

// Plan checks the rules against a hub's entities and the real target, and returns the statements
// that Install would run. What is wrong with the rules comes as RuleErrors.
func (e *Engine) Plan(ctx context.Context, hub wire.Hub) ([]string, error) {
	_, tables, err := e.compile(ctx, hub)
	if err != nil {
		return nil, err
	}
	return e.target.Plan(ctx, tables.create)
}

// Install makes the target's ledger and the tables that rules ask for.
func (e *Engine) Install(ctx context.Context, hub wire.Hub) error {
	p, tables, err := e.compile(ctx, hub)
	if err == nil && tables.missing {
		err = e.outdate(ctx)
	}
	if err == nil {
		err = e.target.Install(ctx, tables.create)
	}
	if err == nil && tables.missing {
		p, _, err = e.compile(ctx, hub)
	}
	if err == nil {
		e.plan.Store(p)
	}
	return err
}

// outdate has the subscriber and its siblings load afresh, or a table that is made again would lack its former rows.
// It comes before the table is made, so that no crash can leave the one without the other.
func (e *Engine) outdate(ctx context.Context) error {
	if err := e.target.Install(ctx, nil); err != nil {
		return err
	}
	s, err := e.State(ctx)
	if err != nil {
		return err
	}
	all, _, err := e.readWriters(ctx)
	if err != nil {
		return err
	}
	ledgers := []string{s.ledger}
	if i := slices.IndexFunc(all, func(w writer) bool { return w.Ledger == s.ledger }); i >= 0 {
		for _, sibling := range siblingsOf(all[i], all) {
			ledgers = append(ledgers, sibling.Ledger)
		}
	}
	for _, ledger := range ledgers {
		if err := e.dropRules(ctx, ledger); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) dropRules(ctx context.Context, ledger string) error {
	for {
		s, err := e.readState(ctx, ledger)
		if err != nil || s.Rules == "" {
			return err
		}
		s.Rules = ""
		state, err := json.Marshal(s)
		if err != nil {
			return err
		}
		if err := e.swap(ctx, ledger, s.Step, state); !errors.Is(err, target.ErrStale) {
			return err
		}
	}
}

// Forget makes the next step look at the hub's entities and the target's tables again.
func (e *Engine) Forget() { e.plan.Store(nil) }

func (e *Engine) prepared(ctx context.Context) (*plan, error) {
	if p := e.plan.Load(); p != nil {
		return p, nil
	}
	hub, err := e.Feed.Hub(ctx)
	if err == nil {
		err = e.Install(ctx, hub)
	}
	if err != nil {
		return nil, err
	}
	return e.prepared(ctx)
}

// View returns what the subscriber reads of its hub, having made the target ready for it.
func (e *Engine) View(ctx context.Context) (wire.View, error) {
	p, err := e.prepared(ctx)
	if err != nil {
		return wire.View{}, err
	}
	return wire.View{Scope: e.Def.Scope, Entities: p.entities}, nil
}

// errNewShape asks for the step to be taken again under a fresh plan.
var errNewShape = errors.New("an entity has changed its shape")

// shape returns the rules for a message's schema. Rules that do not fit an entity's present shape
// stall the subscriber. Those that do not fit an earlier one only park its records, which the hub is
// about to send again.
func (e *Engine) shape(ctx context.Context, p *plan, entity, id string) (*shape, error) {
	if known, ok := p.shapes.Load(id); ok {
		return known.(*shape), nil
	}
	hub, err := e.Feed.Hub(ctx)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(hub.Schemas, func(s wire.Schema) bool { return s.ID == id }) {
		return nil, errNewShape
	}
	s := new(shape)
	if s.schema, err = e.Feed.Schema(ctx, id); err != nil {
		return nil, err
	}
	for _, r := range p.rules[entity] {
		compiled, err := rule.Compile(r.def, s.schema, r.table.Table)
		if err != nil {
			s.unfit = fmt.Errorf("the record has an earlier shape of its entity; it is superseded once the hub has read it again: %w", err)
		}
		s.rules = append(s.rules, compiled)
	}
	p.shapes.Store(id, s)
	return s, nil
}

// tableFinder describes each table once, and drafts those that are to be created.
type tableFinder struct {
	target target.Target
	found  map[string]target.Table
	faults map[string]error

	create  []target.Table // those that are missing, and any without fixed columns, which may be
	missing bool
}

func newTableFinder(t target.Target) *tableFinder {
	return &tableFinder{target: t, found: map[string]target.Table{}, faults: map[string]error{}}
}

func (f *tableFinder) draft(ctx context.Context, defs []config.Rule, schemas map[string]wire.Schema) error {
	drafted := map[string]int{}
	for _, def := range defs {
		name := rule.TableName(def)
		if _, seen := f.found[name]; !seen {
			t, err := f.target.Describe(ctx, name)
			if bad, ok := errors.AsType[target.NameError](err); ok {
				f.faults[name] = bad
				continue
			} else if errors.Is(err, target.ErrNoTable) {
				f.faults[name] = fmt.Errorf(`the target has no table %s; create it, or add "create: true" to the rule`, name)
			} else if err != nil {
				return err
			}
			f.found[name] = t
		}
		schema, known := schemas[def.Entity]
		at, merging := drafted[name]
		if !def.Create || !known || len(f.found[name].Columns) > 0 && !merging {
			continue
		}
		loose := f.faults[name] == nil && len(f.found[name].Columns) == 0
		t, err := rule.Create(def, schema)
		if err != nil {
			if !loose { // or else compiling the rule reports it
				f.faults[name] = err
			}
			continue
		}
		if merging {
			f.create[at] = merged(f.create[at], t)
		} else {
			at, drafted[name], f.create = len(f.create), len(f.create), append(f.create, t)
		}
		if !loose {
			f.found[name], f.faults[name], f.missing = f.create[at], nil, true
		}
		f.missing = f.missing || f.found[name].Presence == target.Absent
	}
	return nil
}

// merged gives a table another rule's columns too. Either rule may write a row first, so only the
// key can be required.
func merged(t, other target.Table) target.Table {
	for _, c := range other.Columns {
		if !slices.Contains(names(t.Columns), c.Name) {
			t.Columns = append(t.Columns, c)
		}
	}
	for i, c := range t.Columns {
		t.Columns[i].Nullable = !slices.Contains(t.Key, c.Name)
	}
	return t
}

func (f *tableFinder) find(def config.Rule) (target.Table, error) {
	return f.found[rule.TableName(def)], f.faults[rule.TableName(def)]
}
