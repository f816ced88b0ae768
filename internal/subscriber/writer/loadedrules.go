package writer

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

// The ledger's entry with the loadedRules. It is not in the checkpoint, which every step writes.
const (
	rulesNamespace = "rules"
	rulesKey       = "entities"
)

// loadedRules describes, entity by entity, the rules that a target's rows were loaded under.
type loadedRules struct {
	// Rules is the State.Rules that the entry is valid for. A target without transactions may keep one and lose the other.
	Rules string `json:"rules"`

	Entities map[string]string `json:"entities"` // their fingerprints
	View     []string          `json:"view"`     // in the order of a load
	Events   []string          `json:"events,omitempty"`
	Tables   []string          `json:"tables"`
	Former   []string          `json:"former,omitempty"` // entities that have lost their rules, and still have ledger entries
}

// entityFingerprints hashes, for each entity, the scope and all the rules that write one of its tables.
func entityFingerprints(def config.Subscriber) map[string]string {
	byTable := map[string][]config.Rule{}
	for _, r := range def.Rules {
		byTable[rule.TableName(r)] = append(byTable[rule.TableName(r)], r)
	}
	byEntity := map[string][]config.Rule{}
	for _, r := range def.Rules {
		byEntity[r.Entity] = append(byEntity[r.Entity], byTable[rule.TableName(r)]...)
	}
	fingerprints := map[string]string{}
	for entity, rules := range byEntity {
		fingerprints[entity] = fingerprint(config.Subscriber{Scope: def.Scope, Rules: rules})
	}
	return fingerprints
}

// loadedRules returns the ledger's entry if it is valid for a state, and else the zero value.
func (e *Engine) loadedRules(ctx context.Context, s State) (loadedRules, error) {
	saved, err := e.savedRules(ctx, s)
	if err != nil || saved.Rules != s.Rules {
		return loadedRules{}, err
	}
	return saved, nil
}

func (e *Engine) savedRules(ctx context.Context, s State) (saved loadedRules, err error) {
	entries, _, err := e.target.LedgerEntries(ctx, s.ledger, rulesNamespace, "", 1)
	if err != nil || len(entries) == 0 {
		return saved, err
	}
	if json.Unmarshal(entries[0].Value, &saved) != nil {
		return loadedRules{}, errDamaged
	}
	return saved, nil
}

// changedRules returns the ledger's entry for the engine's rules, unless the ledger has it.
func (st *step) changedRules(ctx context.Context) ([]target.LedgerEntry, error) {
	e := st.engine
	saved, err := e.savedRules(ctx, st.state)
	if err != nil || saved.Rules == e.fingerprint && slices.Equal(saved.View, st.plan.view) {
		return nil, err
	}
	next := loadedRules{Rules: e.fingerprint, Entities: entityFingerprints(e.Def), View: st.plan.view, Events: st.eventEntities()}
	for _, r := range e.Def.Rules {
		next.Tables = append(next.Tables, rule.TableName(r))
	}
	for _, entity := range slices.Concat(saved.Former, saved.View) {
		if next.Entities[entity] == "" {
			next.Former = append(next.Former, entity)
		}
	}
	value, err := json.Marshal(next)
	return []target.LedgerEntry{{Namespace: rulesNamespace, Key: rulesKey, Value: value}}, err
}

// eventEntities returns the subscriber's entities of events, in the order of its rules.
func (st *step) eventEntities() []string {
	return slices.DeleteFunc(st.engine.Reads().Entities, func(entity string) bool { return !st.plan.events[entity] })
}

// writtenTables returns those of some tables that a state's rules may have written. The others belong to changed rules,
// whose entities are about to be loaded.
func (e *Engine) writtenTables(ctx context.Context, s State, tables []string) ([]string, error) {
	loaded, err := e.loadedRules(ctx, s)
	if err != nil || loaded.Rules == "" {
		return tables, err
	}
	return slices.DeleteFunc(slices.Clone(tables), func(table string) bool { return !slices.Contains(loaded.Tables, table) }), nil
}
