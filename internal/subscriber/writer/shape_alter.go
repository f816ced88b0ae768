package writer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

const (
	// maxAlterRounds bounds the alterations of one install. A round widens a column for one rule, or loses to another process.
	maxAlterRounds = 5

	// hubTimeout bounds a look at the hub's shapes, which holds up deliveries.
	hubTimeout = 3 * time.Second
)

// shaping is what a tableFinder knows of how its tables follow their entities.
type shaping struct {
	subscriber string
	defs       []config.Rule
	memory     memory
	refused    map[string]error // why the target has not altered a table
	unerased   map[string]error // why a table still has withheld values

	layouts  map[string]target.Layout // of the tables that exist, as they are now
	into     map[[2]string]map[string]string
	alter    []alteration
	leftover map[string][]string // by table, the columns that tidings made and no longer fills
	notes    []Note
}

func (e *Engine) newTableFinder(ctx context.Context, defs []config.Rule) *tableFinder {
	f := &tableFinder{target: e.target, found: map[string]target.Table{}, problems: map[string]error{}}
	f.shaping = shaping{
		subscriber: e.Def.Name, defs: defs, memory: e.recall(ctx),
		layouts: map[string]target.Layout{}, into: map[[2]string]map[string]string{}, leftover: map[string][]string{},
	}
	f.unerased = failuresIn(&e.unerased)
	f.refused = failuresIn(&e.refused)
	return f
}

func failuresIn(latest *atomic.Pointer[map[string]error]) map[string]error {
	failures := latest.Load()
	if failures == nil {
		return nil
	}
	return *failures
}

// alteration is a change that a table is due.
type alteration struct {
	target.Alteration
	table  string   // as its rules name it
	refill []string // the entities whose rows need a load to fill it
}

// describe reads a table, with its marks if the target has such.
func describe(ctx context.Context, t target.Target, name string) (target.Layout, error) {
	if alterer, ok := t.(target.Alterer); ok {
		return alterer.Layout(ctx, name)
	}
	described, err := t.Describe(ctx, name)
	return target.Layout{Table: described}, err
}

// shape decides how each table that exists takes its rules' columns.
func (f *tableFinder) shape(ctx context.Context, defs []config.Rule, schemas map[string]wire.Schema) error {
	byTable := map[string][]config.Rule{}
	for _, def := range defs {
		name := rule.TableName(def)
		if _, offered := schemas[def.Entity]; offered && len(f.layouts[name].Columns) > 0 {
			byTable[name] = append(byTable[name], def)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byTable)) {
		if err := f.unerased[name]; err != nil {
			f.problems[name] = fmt.Errorf("table %s has values that the hub now withholds, and erasing them has failed: %w", name, err)
			continue
		}
		if f.layouts[name].Made {
			if err := f.shapeMade(ctx, name, byTable[name], schemas); err != nil {
				f.problems[name] = err
			}
			continue
		}
		for _, def := range byTable[name] {
			if len(def.Columns) == 0 {
				f.shapeOwned(ctx, def, schemas[def.Entity])
			}
		}
	}
	return ctx.Err()
}

func (f *tableFinder) place(entity, table, column, into string) {
	key := [2]string{entity, table}
	if f.into[key] == nil {
		f.into[key] = map[string]string{}
	}
	f.into[key][column] = into
}

func (f *tableFinder) placement(def config.Rule) rule.Placement {
	return rule.Placement{Into: f.into[[2]string{def.Entity, rule.TableName(def)}], Former: f.memory.shapes[def.Entity].formerNames()}
}

// idOf returns the id that a table has before it is altered.
func (f *tableFinder) idOf(table, entity string) uint32 {
	if filled, known := f.memory.shapes[entity].Tables[table]; known {
		return filled.ID
	}
	return hashTable(f.layouts[table].Table, f.layouts[table].Key)
}

// adopt makes a design the table that rules are compiled against. It returns why the table cannot follow.
func (f *tableFinder) adopt(ctx context.Context, name string, d *design, ofSiblings []string) error {
	if err := d.lossyError(ctx); err != nil {
		return err
	}
	if a := d.alteration(); len(a.Columns) > 0 || a.Key != nil {
		if refusal := f.refused[name]; refusal != nil {
			remedy := "it is tried again, or you can run this in the target: " + scriptOf(ctx, d.alterer, a)
			if a.Key != nil && !errors.Is(refusal, target.ErrBusy) {
				remedy = "its key has changed, so save what only this table has; it is made and loaded again " +
					"once you have run this in the target: DROP TABLE " + d.layout.Name + ";"
			}
			return fmt.Errorf("table %s could not be altered to follow its rules: %w; %s", name, refusal, remedy)
		}
		f.alter = append(f.alter, alteration{Alteration: a, table: name, refill: d.refill})
		f.found[name] = d.altered()
	}
	for _, s := range d.slots {
		column := s.change.To.Name
		ours := s.was.ID != "" || f.memory.hasFilled(name, s.was.Name) // a table from before there were marks has none
		if len(s.users) == 0 && ours && !slices.Contains(ofSiblings, s.was.Name) && !slices.Contains(f.found[name].Key, column) {
			f.leftover[name] = append(f.leftover[name], column)
		}
	}
	if left := f.leftover[name]; len(left) > 0 {
		text := fmt.Sprintf("no longer filled: %s; to remove with the values: tidings prune %s %s",
			strings.Join(left, ", "), f.subscriber, shellWords(append([]string{name}, left...)))
		f.notes = append(f.notes, Note{Table: name, Text: text})
	}
	return nil
}

var plainWord = regexp.MustCompile(`^\w[\w.]*$`)

// shellWords joins names so that a shell reads each as one word.
func shellWords(names []string) string {
	words := slices.Clone(names)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// alterScript returns the statements that bring the tables in line with their rules.
func (e *Engine) alterScript(ctx context.Context, tables *tableFinder) (statements []string, err error) {
	for _, a := range tables.alter {
		script, err := e.target.(target.Alterer).AlterScript(ctx, a.Alteration)
		if err != nil {
			return nil, err
		}
		statements = append(statements, script...)
	}
	return statements, nil
}

// compileAltered compiles a plan, having altered the tables that it needs altered. Those that the target refuses to alter
// are then problems of their rules.
func (e *Engine) compileAltered(ctx context.Context, hub wire.Hub, compile compiler) (p *plan, tables *tableFinder, err error) {
	earlier := failuresIn(&e.refused)
	refused := map[string]error{}
	for round := 0; ; round++ {
		snapshot := maps.Clone(refused)
		e.refused.Store(&snapshot)
		p, tables, err = compile(ctx, hub)
		if err != nil || len(tables.alter) == 0 {
			return p, tables, err
		}
		if round > maxAlterRounds {
			return nil, nil, target.ErrAltered
		}
		if round == maxAlterRounds {
			for _, a := range tables.alter {
				refused[a.table] = target.ErrAltered
			}
			continue
		}
		if err := e.alterTables(ctx, tables.alter, earlier, refused); err != nil {
			return nil, nil, err
		}
	}
}

// alterTables makes alterations, and adds those that the target does not make to refused.
//
// Plans are fenced first, so that after a crash no process writes by the names that a table had. Whoever compiles next finds the
// table as it is, and does what is left. They are fenced again afterwards, for a process that has compiled one in between.
// Tables that were refused earlier are in no plan, and fencing for each new attempt would keep every process compiling.
func (e *Engine) alterTables(ctx context.Context, due []alteration, earlier, refused map[string]error) error {
	var refill []string
	for _, a := range due {
		refill = append(refill, a.refill...)
	}
	if err := e.target.Install(ctx, nil); err != nil {
		return err
	}
	if slices.ContainsFunc(due, func(a alteration) bool { return earlier[a.table] == nil }) {
		if err := e.fenceAllPlans(ctx, refill); err != nil {
			return err
		}
	}
	for _, a := range due {
		err := e.target.(target.Alterer).AlterTable(ctx, a.Alteration)
		_, isRefusal := errors.AsType[target.RefusedError](err)
		switch {
		case isRefusal || errors.Is(err, target.ErrBusy):
			refused[a.table] = err
		case err != nil && !errors.Is(err, target.ErrAltered):
			return err
		}
	}
	if !slices.ContainsFunc(due, func(a alteration) bool { return refused[a.table] == nil }) {
		return nil
	}
	return e.fenceAllPlans(ctx, nil)
}

// fenceAllPlans is fencePlans for the subscriber and its siblings.
func (e *Engine) fenceAllPlans(ctx context.Context, refill []string) error {
	s, err := e.State(ctx)
	if err != nil {
		return err
	}
	siblings, err := e.siblingLedgers(ctx, s)
	if err != nil {
		return err
	}
	for _, ledger := range append(siblings, s.ledger) {
		if err := e.fencePlans(ctx, ledger, refill, nil); err != nil {
			return err
		}
	}
	return nil
}

// hasNewShapes reports whether the hub has changed an entity of a plan. No record may come to say so. A hub that
// does not answer is taken to have changed nothing, since changes may still arrive through the broker.
func (e *Engine) hasNewShapes(ctx context.Context, p *plan) bool {
	ctx, cancel := context.WithTimeout(ctx, hubTimeout)
	defer cancel()
	hub, err := e.Feed.Hub(ctx)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(p.view, func(entity string) bool { return p.isReshaped(hub, entity) })
}

func (p *plan) isReshaped(hub wire.Hub, entity string) bool {
	now, offered := schemaIn(hub, entity)
	was := p.schemaOf(entity)
	return offered && (now.ID != was.ID || !reflect.DeepEqual(now.Withheld, was.Withheld))
}

// unfollowed returns, by entity, what the running subscriber has yet to do about a change of shape. p is nil if the rules do not fit.
func (e *Engine) unfollowed(ctx context.Context, hub wire.Hub, p *plan, tables *tableFinder) (map[string]string, error) {
	pending := map[string]string{}
	refill := tables.memory.state.Refill
	if p != nil {
		for _, entity := range p.shapes.reshaped {
			pending[entity] = "its shape has changed, and the subscriber has not followed yet"
		}
		refill = slices.Concat(refill, p.shapes.refill)
	}
	for _, entity := range refill {
		pending[entity] = "its table has a new column, which is not filled yet"
	}
	for _, a := range tables.alter {
		for _, def := range tables.defs {
			if rule.TableName(def) == a.table {
				pending[def.Entity] = "table " + a.table + " is not altered to follow it yet"
			}
		}
	}
	erasures, err := e.dueErasures(ctx, hub, tables.memory)
	for _, due := range erasures {
		pending[due.schema.Entity] = "values that the hub no longer publishes are not erased yet"
	}
	return pending, err
}

// takeRefill returns the entities that are to be loaded for a new column, and takes them off the state. A stalled one stays.
func (st *step) takeRefill() (entities []string) {
	var later []string
	for _, entity := range st.state.Refill {
		if _, stalls := st.plan.stalls[entity]; stalls {
			later = append(later, entity)
		} else if st.plan.rules[entity] != nil && !st.plan.events[entity] {
			entities = append(entities, entity)
		}
	}
	st.state.Refill = later
	return entities
}
