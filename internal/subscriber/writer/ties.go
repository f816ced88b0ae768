package writer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

// The ledger's entry with the ties, for a process that starts while a table is missing.
const (
	tieNamespace = "ties"
	tieKey       = "entities"
)

// ties lists, by entity, those that write one of its tables, or a table that a foreign key joins to one of them.
type ties map[string][]string

func (t ties) add(a, b string) {
	if a != b && !slices.Contains(t[a], b) {
		t[a] = append(t[a], b)
		t[b] = append(t[b], a)
	}
}

// group returns an entity, followed by all that are tied to it directly or through others.
func (t ties) group(entity string) []string {
	group := []string{entity}
	for i := 0; i < len(group); i++ {
		for _, other := range t[group[i]] {
			if !slices.Contains(group, other) {
				group = append(group, other)
			}
		}
	}
	return group
}

// tiesOf returns the ties that the described tables show.
func (f *tableFinder) tiesOf(defs []config.Rule) ties {
	found := ties{}
	writers := map[string]string{} // the first entity, by table
	for _, def := range defs {
		for _, name := range []string{rule.TableName(def), f.found[rule.TableName(def)].Name} {
			if first, known := writers[name]; known {
				found.add(first, def.Entity)
			} else if name != "" {
				writers[name] = def.Entity
			}
		}
	}
	for _, def := range defs {
		for _, key := range f.found[rule.TableName(def)].ForeignKeys {
			if parent, known := writers[key.Parent]; known {
				found.add(parent, def.Entity)
			}
		}
	}
	return found
}

// knownTies returns the ties of the latest plan that left out no entity, since a missing table shows no foreign keys.
// A process that has had no such plan adds the ledger's ties to those that the tables show.
func (e *Engine) knownTies(ctx context.Context, tables *tableFinder) (ties, error) {
	if earlier := e.lastTies.Load(); earlier != nil {
		return *earlier, nil
	}
	if err := e.target.Install(ctx, nil); err != nil {
		return nil, err
	}
	s, err := e.State(ctx)
	if err != nil {
		return nil, err
	}
	saved, err := e.savedTies(ctx, s)
	if err != nil {
		return nil, err
	}
	tied := tables.tiesOf(e.Def.Rules)
	entities := e.Reads().Entities
	for _, entity := range entities {
		for _, other := range saved[entity] {
			if slices.Contains(entities, other) { // it may have lost its rules
				tied.add(entity, other)
			}
		}
	}
	return tied, nil
}

func (e *Engine) savedTies(ctx context.Context, s State) (ties, error) {
	saved := ties{}
	entries, _, err := e.target.LedgerEntries(ctx, s.ledger, tieNamespace, "", 1)
	if err != nil || len(entries) == 0 {
		return saved, err
	}
	if json.Unmarshal(entries[0].Value, &saved) != nil {
		return nil, errDamaged
	}
	return saved, nil
}

// changedTies returns the ledger's entry for the plan's ties, if the plan is whole and they are not the saved ones.
func (st *step) changedTies(ctx context.Context) ([]target.LedgerEntry, error) {
	if _, stamped := st.engine.target.(target.Stamper); !stamped || len(st.plan.stalls) > 0 {
		return nil, nil
	}
	saved, err := st.engine.savedTies(ctx, st.state)
	if err != nil || maps.EqualFunc(saved, st.plan.ties, slices.Equal) {
		return nil, err
	}
	value, err := json.Marshal(st.plan.ties)
	return []target.LedgerEntry{{Namespace: tieNamespace, Key: tieKey, Value: value}}, err
}

// loadOrder sorts entities as a whole plan would. It depends on the tables alone, since a load's cursor is valid
// for one order only, and every process must find the same.
func (f *tableFinder) loadOrder(defs []config.Rule, entities []string) []string {
	p := &plan{entities: entities, rules: map[string][]boundRule{}}
	for _, def := range defs {
		p.rules[def.Entity] = append(p.rules[def.Entity], boundRule{table: &table{Table: f.found[rule.TableName(def)]}})
	}
	p.sortEntities()
	return p.entities
}

func tiedStall(entity, reason string) stall {
	text := fmt.Sprintf("it waits for %s, to which a foreign key or a shared table ties it: %s", entity, reason)
	return stall{reason: text, tiedTo: entity}
}

// compileFitting is compile for a running subscriber. It leaves out the entities whose rules do not fit, and those
// that are tied to them, and lists them in the plan's stalls. If that leaves none, it fails as compile does.
func (e *Engine) compileFitting(ctx context.Context, hub wire.Hub) (*plan, *tableFinder, error) {
	p, tables, err := e.compile(ctx, hub)
	problems, ok := errors.AsType[RuleErrors](err)
	if !ok {
		return p, tables, err
	}
	entities := e.Reads().Entities
	offered := map[string]wire.Schema{}
	for _, schema := range hub.Schemas {
		offered[schema.Entity] = schema
	}
	if slices.ContainsFunc(entities, func(entity string) bool { return offered[entity].Entity == "" }) { // the feed would refuse the view
		return nil, nil, err
	}
	tied, err := e.knownTies(ctx, tables)
	if err != nil {
		return nil, nil, err
	}
	view := tables.loadOrder(e.Def.Rules, entities)
	stalls := e.stallsOf(problems, tied)
	fitting := slices.DeleteFunc(slices.Clone(e.Def.Rules), func(def config.Rule) bool { return stalls[def.Entity].reason != "" })
	if len(fitting) == 0 {
		return nil, nil, problems
	}
	p, tables, err = e.compileRules(ctx, hub, fitting)
	if _, ok := errors.AsType[RuleErrors](err); ok { // its indexes are not those of the config
		return nil, nil, problems
	}
	if err != nil {
		return nil, nil, err
	}
	p.stalls = stalls
	p.view = view
	for entity := range stalls {
		if offered[entity].Events {
			p.events[entity] = true
		}
	}
	return p, tables, nil
}

func (e *Engine) stallsOf(problems RuleErrors, tied ties) map[string]stall {
	stalls := map[string]stall{}
	for _, problem := range problems {
		entity := e.Def.Rules[problem.Index].Entity
		for _, other := range tied.group(entity) {
			if stalls[other].reason == "" {
				stalls[other] = tiedStall(entity, problem.Err.Error())
			}
		}
		if stalls[entity].tiedTo != "" {
			stalls[entity] = stall{reason: problem.Err.Error()}
		}
	}
	return stalls
}
