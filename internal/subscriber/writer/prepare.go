package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// Plan checks the rules against a hub's entities and the real target, and returns the statements
// that Install would run. Mistakes in the rules are returned as RuleErrors.
func (e *Engine) Plan(ctx context.Context, hub wire.Hub) ([]string, error) {
	if err := e.refusePromoted(ctx); err != nil {
		return nil, err
	}
	p, tables, err := e.compile(ctx, hub)
	if err != nil {
		return nil, err
	}
	if _, err := e.checkTriggers(ctx, p); err != nil {
		return nil, err
	}
	create, err := e.target.Plan(ctx, tables.create)
	if err != nil {
		return nil, err
	}
	alter, err := e.alterScript(ctx, tables)
	return append(create, alter...), err
}

// Install makes the target's ledger and the tables that rules ask for, and alters those that it has made to follow them.
func (e *Engine) Install(ctx context.Context, hub wire.Hub) error {
	e = e.For(hub)
	return e.install(ctx, hub, e.compile)
}

// compiler is compile or compileFitting.
type compiler func(context.Context, wire.Hub) (*plan, *tableFinder, error)

func (e *Engine) install(ctx context.Context, hub wire.Hub, compile compiler) error {
	if err := e.refusePromoted(ctx); err != nil {
		return err
	}
	stamps, err := e.readStamps(ctx)
	if err != nil {
		return err
	}
	p, tables, err := e.compileAltered(ctx, hub, compile)
	if err != nil {
		return err
	}
	if _, err := e.checkTriggers(ctx, p); err != nil {
		return err
	}
	if tables.missing {
		if err := e.ensureReload(ctx, tables.absent); err != nil {
			return err
		}
	}
	if err := e.target.Install(ctx, tables.create); err != nil {
		return err
	}
	retyped, err := e.correct(ctx, p)
	if err != nil {
		return err
	}
	if tables.missing || retyped || p.shapes.err != nil {
		stamps, err = e.readStamps(ctx)
		if err != nil {
			return err
		}
		p, _, err = e.compileAltered(ctx, hub, compile) // against the tables as they were really created
		if err != nil {
			return err
		}
	}
	p.stamps = stamps
	if len(p.stalls) == 0 {
		e.lastTies.Store(&p.ties)
	}
	e.plan.Store(p)
	return nil
}

// ensureReload sees to it that tables which are about to be created get their rows. Where the ledger has their stamps,
// the next Review reloads only their entities. A sibling may have no stamps yet, so with one all is loaded again.
func (e *Engine) ensureReload(ctx context.Context, tables []string) error {
	if err := e.target.Install(ctx, nil); err != nil {
		return err
	}
	s, err := e.State(ctx)
	if err != nil {
		return err
	}
	tables, err = e.writtenTables(ctx, s, tables)
	if err != nil || len(tables) == 0 {
		return err
	}
	saved, err := e.savedStamps(ctx, s)
	if err != nil {
		return err
	}
	siblings, err := e.siblingLedgers(ctx, s)
	if err != nil {
		return err
	}
	unstamped := slices.ContainsFunc(tables, func(table string) bool { return saved[table].Storage == nil })
	if unstamped || len(siblings) > 0 {
		return e.forceReload(ctx)
	}
	return nil
}

func (e *Engine) siblingLedgers(ctx context.Context, s State) (ledgers []string, err error) {
	all, _, err := e.readWriters(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(all, func(w writer) bool { return w.Ledger == s.ledger }); i >= 0 {
		for _, sibling := range siblingsOf(all[i], all) {
			ledgers = append(ledgers, sibling.Ledger)
		}
	}
	return ledgers, nil
}

// forceReload makes the subscriber and its siblings load again, so that a dropped table gets its rows back when it
// is recreated. It must run before the table is created, or a crash in between would leave the table empty.
func (e *Engine) forceReload(ctx context.Context) error {
	if err := e.target.Install(ctx, nil); err != nil {
		return err
	}
	s, err := e.State(ctx)
	if err != nil {
		return err
	}
	siblings, err := e.siblingLedgers(ctx, s)
	if err != nil {
		return err
	}
	for _, ledger := range append([]string{s.ledger}, siblings...) {
		if err := e.clearFingerprint(ctx, ledger); err != nil {
			return err
		}
	}
	return nil
}

// clearFingerprint makes a ledger's state Outdated, so that its subscriber must reload before any other step.
func (e *Engine) clearFingerprint(ctx context.Context, ledger string) error {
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
		if err := e.compareAndSwap(ctx, ledger, s.Step, state); !errors.Is(err, target.ErrStale) {
			return err
		}
	}
}

// InvalidatePlan makes the next step read the hub's entities and the target's tables again.
func (e *Engine) InvalidatePlan() { e.plan.Store(nil) }

// planFor returns the plan for a step. A cached one that would stall an entity which is not stalled is compiled again,
// since another process may have seen the trouble end. So is one from before a table was altered.
func (e *Engine) planFor(ctx context.Context, s State) (*plan, error) {
	if cached := e.plan.Load(); cached != nil {
		for entity := range cached.stalls {
			if s.Aside[entity].Reason == "" {
				e.InvalidatePlan()
			}
		}
		if !cached.shapes.fits(s) {
			e.InvalidatePlan()
		}
	}
	p, err := e.currentPlan(ctx)
	if err != nil {
		return nil, err
	}
	if p.shapes.err != nil {
		return nil, p.shapes.err
	}
	if !p.shapes.fits(s) {
		return nil, target.ErrStale
	}
	return p, nil
}

// currentPlan returns the cached plan. Without one, it compiles the rules that fit and installs what the target lacks.
func (e *Engine) currentPlan(ctx context.Context) (*plan, error) {
	if p := e.plan.Load(); p != nil {
		return p, nil
	}
	hub, err := e.Feed.Hub(ctx)
	if err != nil {
		return nil, err
	}
	if err := e.eraseWithheld(ctx, hub); err != nil {
		return nil, err
	}
	if err := e.install(ctx, hub, e.compileFitting); err != nil {
		return nil, err
	}
	return e.currentPlan(ctx)
}

// View returns what the subscriber reads of its hub, having made the target ready for it.
func (e *Engine) View(ctx context.Context) (wire.View, error) {
	p, err := e.currentPlan(ctx)
	if err != nil {
		return wire.View{}, err
	}
	return wire.View{Scope: e.Def.Scope, Entities: p.view}, nil
}

// errNewSchema asks for the step to be taken again under a fresh plan.
var errNewSchema = errors.New("an entity has changed its shape")

// rulesForSchema returns an entity's rules, compiled for a message's schema. Rules that do not fit the current
// schema stall the entity. An earlier schema is read by its columns' identities. Rules that still do not fit it
// only park its records, because the hub is about to send those again.
func (e *Engine) rulesForSchema(ctx context.Context, p *plan, entity, id string) (*schemaRules, error) {
	if known, ok := p.schemas.Load(id); ok {
		return known.(*schemaRules), nil
	}
	hub, err := e.Feed.Hub(ctx)
	if err != nil {
		return nil, err
	}
	if p.isReshaped(hub, entity) {
		return nil, errNewSchema
	}
	earlier, err := e.Feed.Schema(ctx, id)
	if err != nil {
		return nil, err
	}
	current := p.schemaOf(entity)
	s := &schemaRules{schema: earlier, width: len(earlier.Columns) + len(current.Columns), published: publishedNames(current, earlier)}
	for _, bound := range p.rules[entity] {
		compiled, err := bound.rule.ForEarlier(current, earlier)
		if err != nil {
			s.mismatch = fmt.Errorf("the record has an earlier shape of its entity; "+
				"it is superseded once the hub has read it again: %w", err)
		}
		s.rules = append(s.rules, compiled)
	}
	p.schemas.Store(id, s)
	return s, nil
}
