package writer

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// plan is a subscriber's rules, compiled against the hub's entities and the target's tables.
type plan struct {
	hub      wire.Hub
	entities []string               // parents before children
	parents  map[string][]string    // by entity: the others that fill the tables which its tables refer to
	rules    map[string][]boundRule // by entity
	events   map[string]bool        // the entities of events
	tables   map[uint32]*table
	schemas  sync.Map // *schemaRules by schema id

	ties   ties
	stalls map[string]stall // the entities that the plan leaves out
	view   []string         // the entities that are read from the feed, which include those
	stamps stamps           // read before the tables were described
	shapes shapeUpdate
}

// boundRule is a rule with the table that it writes.
type boundRule struct {
	def   config.Rule
	rule  *rule.Rule // for the entity's current schema
	table *table
}

// table is a target table and what the subscriber's entities have to do with it.
type table struct {
	target.Table
	id     uint32 // see memory.tableID; the ledger's references to its rows survive a new revision
	key    []string
	shared bool              // a row's key does not tell which record owns it
	shares map[string]*share // by entity

	ambiguous []ambiguousPart
}

// share is what one entity writes in a table.
type share struct {
	rule    *rule.Rule    // the entity's first rule for the table, which says how rows are keyed and deleted
	columns []wire.Column // of all its rules, without the key
}

// schemaRules is an entity's rules, compiled for one of its schemas, in the order of plan.rules.
type schemaRules struct {
	schema   wire.Schema
	rules    []*rule.Rule
	mismatch error // why the rules do not fit this earlier schema

	width     int      // how many values the rules read, which for an earlier schema includes the columns that it lacks
	published []string // if set, the only columns whose values may be kept
}

// RuleError is something wrong with one of a subscriber's rules.
type RuleError struct {
	Index int
	Err   error
}

// RuleErrors lists everything that is wrong with a subscriber's rules.
type RuleErrors []RuleError

func (es RuleErrors) Error() string {
	lines := make([]string, len(es))
	for i, e := range es {
		lines[i] = fmt.Sprintf("rule %d: %v", e.Index+1, e.Err)
	}
	return strings.Join(lines, "\n")
}

// asciiName escapes an entity's name for use in a ledger namespace, which must be ASCII.
func asciiName(name string) string { return url.PathEscape(name) }

// compile checks the rules and returns their plan, with the tables that they ask to have created.
// With RuleErrors it returns the tables too.
func (e *Engine) compile(ctx context.Context, hub wire.Hub) (*plan, *tableFinder, error) {
	return e.compileRules(ctx, hub, e.Def.Rules)
}

func (e *Engine) compileRules(ctx context.Context, hub wire.Hub, defs []config.Rule) (*plan, *tableFinder, error) {
	p := &plan{hub: hub, rules: map[string][]boundRule{}, events: map[string]bool{}, tables: map[uint32]*table{}}
	schemas := map[string]wire.Schema{}
	for _, s := range hub.Schemas {
		schemas[s.Entity] = s
	}
	tables := e.newTableFinder(ctx, defs)
	if err := tables.draft(ctx, defs, schemas); err != nil {
		return nil, nil, err
	}
	if err := tables.shape(ctx, defs, schemas); err != nil {
		return nil, nil, err
	}
	var problems RuleErrors
	byName := map[string]*table{}
	for i, def := range defs {
		schema, known := schemas[def.Entity]
		if !known {
			err := fmt.Errorf("hub %s offers no entity %q to this subscriber; check the name and the grant", hub.Name, def.Entity)
			problems = append(problems, RuleError{Index: i, Err: err})
			continue
		}
		if err := p.compileRule(def, schema, tables, byName); err != nil {
			problems = append(problems, RuleError{Index: i, Err: err})
		}
	}
	if len(problems) == 0 {
		problems = p.checkRequiredColumns(defs)
	}
	if len(problems) > 0 {
		return nil, tables, problems
	}
	p.sortEntities()
	p.view = p.entities
	p.ties = tables.tiesOf(defs)
	var err error
	p.shapes, err = e.shapeUpdateOf(p, tables)
	return p, tables, err
}

// compileRule compiles one rule and adds it to the plan. byName has the tables of the earlier rules.
func (p *plan) compileRule(def config.Rule, schema wire.Schema, tables *tableFinder, byName map[string]*table) error {
	described, err := tables.find(def)
	if err != nil {
		return err
	}
	r, err := rule.CompilePlaced(def, schema, described, tables.placement(def))
	if err != nil {
		return err
	}
	key := sqltarget.Names(r.Columns[:r.KeyLen])
	t := byName[r.Table.Name]
	if t == nil {
		t = &table{Table: r.Table, id: tables.memory.tableID(r, schema), key: key, shared: !r.SameKey, shares: map[string]*share{}}
		if other := p.tables[t.id]; other != nil {
			return fmt.Errorf("the names of tables %s and %s have one hash; feed one of them from another subscriber", t.Name, other.Name)
		}
		byName[t.Name] = t
		p.tables[t.id] = t
	} else {
		t.shared = true
	}
	if !slices.Equal(key, t.key) {
		return fmt.Errorf("an earlier rule keys table %s by %v and this one by %v; give both the same key", t.Name, t.key, key)
	}
	t.findAmbiguousParts(r)
	s := t.shares[schema.Entity]
	if s == nil {
		s = &share{rule: r}
		t.shares[schema.Entity] = s
	} else if s.rule.Def.Delete != r.Def.Delete {
		return fmt.Errorf(`an earlier rule for %s deletes from table %s in another way; give both the same "delete"`, schema.Entity, t.Name)
	}
	for _, c := range r.Columns[r.KeyLen:] {
		if !s.writes(c.Name) {
			s.columns = append(s.columns, c)
		}
	}
	if p.rules[schema.Entity] == nil {
		p.entities = append(p.entities, schema.Entity)
	}
	if schema.Events {
		p.events[schema.Entity] = true
	}
	p.rules[schema.Entity] = append(p.rules[schema.Entity], boundRule{def: r.Def, rule: r, table: t})
	known, _ := p.schemas.LoadOrStore(schema.ID, &schemaRules{schema: schema})
	current := known.(*schemaRules)
	current.rules = append(current.rules, r)
	return nil
}

func (t *table) nullable(column string) bool {
	return !slices.ContainsFunc(t.Columns, func(c wire.Column) bool { return c.Name == column && !c.Nullable })
}

func (s *share) writes(column string) bool {
	return slices.ContainsFunc(s.columns, func(c wire.Column) bool { return c.Name == column })
}

// checkRequiredColumns reports each table that has a required column which no rule fills.
func (p *plan) checkRequiredColumns(defs []config.Rule) (problems RuleErrors) {
	seen := map[string]int{} // rules so far, by entity
	reported := map[*table]bool{}
	for i, def := range defs {
		t := p.rules[def.Entity][seen[def.Entity]].table
		seen[def.Entity]++
		missing := slices.DeleteFunc(slices.Clone(t.Required), func(column string) bool { return slices.Contains(t.key, column) })
		for _, s := range t.shares {
			missing = slices.DeleteFunc(missing, s.writes)
		}
		if len(missing) > 0 && !reported[t] {
			problems = append(problems, RuleError{Index: i, Err: fmt.Errorf(
				`table %s needs a value for %v; map each in "columns", or give it a default in the target`, t.Name, missing)})
		}
		reported[t] = true
	}
	return problems
}
