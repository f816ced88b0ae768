package writer

import (
	"context"
	"fmt"
	"hash/fnv"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

// plan is a subscriber's rules, compiled against the hub's entities and the target's tables.
type plan struct {
	hub      wire.Hub
	entities []string           // parents before children
	rules    map[string][]route // by entity
	events   map[string]bool    // the entities of events
	tables   map[uint32]*table
	shapes   sync.Map // *shape by schema id
}

// route leads a rule to its table.
type route struct {
	def   config.Rule
	table *table
}

// table is a target table and what the subscriber's entities have to do with it.
type table struct {
	target.Table
	id     uint32 // of its name and key, which a mark's outputs outlive revisions by
	key    []string
	shared bool // a row's key does not tell which record owns it
	shares map[string]*share

	loose []loosePart
}

// share is what one entity writes in a table.
type share struct {
	rule    *rule.Rule    // its first, which says how rows are keyed and deleted
	columns []wire.Column // of all its rules, without the key
}

// shape is an entity's rules, compiled for one of its schemas in the order of its routes.
type shape struct {
	schema wire.Schema
	rules  []*rule.Rule
	unfit  error // why the rules do not fit this earlier schema
}

// RuleError is something wrong with one of a subscriber's rules.
type RuleError struct {
	Index int
	Err   error
}

// RuleErrors lists all of them.
type RuleErrors []RuleError

func (es RuleErrors) Error() string {
	lines := make([]string, len(es))
	for i, e := range es {
		lines[i] = fmt.Sprintf("rule %d: %v", e.Index+1, e.Err)
	}
	return strings.Join(lines, "\n")
}

// asciiName spells an entity's name for a book.
func asciiName(name string) string { return url.PathEscape(name) }

// compile also returns the tables that rules ask to have created.
func (e *Engine) compile(ctx context.Context, hub wire.Hub) (*plan, *tableFinder, error) {
	p := &plan{hub: hub, rules: map[string][]route{}, events: map[string]bool{}, tables: map[uint32]*table{}}
	schemas := map[string]wire.Schema{}
	for _, s := range hub.Schemas {
		schemas[s.Entity] = s
	}
	tables := newTableFinder(e.target)
	if err := tables.draft(ctx, e.Def.Rules, schemas); err != nil {
		return nil, nil, err
	}
	var problems RuleErrors
	byName := map[string]*table{}
	for i, def := range e.Def.Rules {
		schema, known := schemas[def.Entity]
		described, err := tables.find(def)
		if !known {
			err = fmt.Errorf("hub %s offers no entity %q to this subscriber; check the name and the grant", hub.Name, def.Entity)
		}
		var r *rule.Rule
		if err == nil {
			r, err = rule.Compile(def, schema, described)
		}
		if err == nil {
			err = p.add(byName, schema, r)
		}
		if err != nil {
			problems = append(problems, RuleError{i, err})
		}
	}
	if len(problems) == 0 {
		problems = p.unfilled(e.Def.Rules)
	}
	if len(problems) > 0 {
		return nil, nil, problems
	}
	p.order()
	return p, tables, nil
}

func (p *plan) add(byName map[string]*table, schema wire.Schema, r *rule.Rule) error {
	key := names(r.Columns[:r.KeyLen])
	t := byName[r.Table.Name]
	if t == nil {
		id := fnv.New32a()
		_, _ = fmt.Fprintf(id, "%q %q", r.Table.Name, key)
		t = &table{Table: r.Table, id: id.Sum32(), key: key, shared: !r.SameKey, shares: map[string]*share{}}
		if other := p.tables[t.id]; other != nil {
			return fmt.Errorf("the names of tables %s and %s have one hash; feed one of them from another subscriber", t.Name, other.Name)
		}
		byName[t.Name], p.tables[t.id] = t, t
	} else if t.shared = true; !slices.Equal(key, t.key) {
		return fmt.Errorf("an earlier rule keys table %s by %v and this one by %v; give both the same key", t.Name, t.key, key)
	}
	t.noteLooseParts(r)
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
	p.rules[schema.Entity] = append(p.rules[schema.Entity], route{r.Def, t})
	known, _ := p.shapes.LoadOrStore(schema.ID, &shape{schema: schema})
	current := known.(*shape)
	current.rules = append(current.rules, r)
	return nil
}

func (t *table) nullable(column string) bool {
	return !slices.ContainsFunc(t.Columns, func(c wire.Column) bool { return c.Name == column && !c.Nullable })
}

func (s *share) writes(column string) bool {
	return slices.ContainsFunc(s.columns, func(c wire.Column) bool { return c.Name == column })
}

// unfilled reports each table in which no row could be inserted.
func (p *plan) unfilled(defs []config.Rule) (problems RuleErrors) {
	seen, told := map[string]int{}, map[*table]bool{}
	for i, def := range defs {
		t := p.rules[def.Entity][seen[def.Entity]].table
		seen[def.Entity]++
		missing := slices.DeleteFunc(slices.Clone(t.Required), func(column string) bool { return slices.Contains(t.key, column) })
		for _, s := range t.shares {
			missing = slices.DeleteFunc(missing, s.writes)
		}
		if len(missing) > 0 && !told[t] {
			problems = append(problems, RuleError{i, fmt.Errorf(
				`table %s needs a value for %v; map each in "columns", or give it a default in the target`, t.Name, missing)})
		}
		told[t] = true
	}
	return problems
}

// order puts an entity after those that fill the tables that its own refer to, so that a load
// seldom meets a foreign key. A cycle is cut anywhere.
func (p *plan) order() {
	fillers := map[string][]string{}
	for _, entity := range p.entities {
		for _, r := range p.rules[entity] {
			fillers[r.table.Name] = append(fillers[r.table.Name], entity)
		}
	}
	var ordered []string
	visited := map[string]bool{}
	var visit func(entities []string)
	visit = func(entities []string) {
		for _, entity := range entities {
			if visited[entity] {
				continue
			}
			visited[entity] = true
			for _, r := range p.rules[entity] {
				for _, parent := range r.table.Parents {
					visit(fillers[parent])
				}
			}
			ordered = append(ordered, entity)
		}
	}
	visit(p.entities)
	p.entities = ordered
}

func names(columns []wire.Column) []string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = c.Name
	}
	return list
}
