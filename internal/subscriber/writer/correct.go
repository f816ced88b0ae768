package writer

import (
	"context"
	"errors"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// valueFormat is the State.ValueFormat of a load by this version. Under format 0, a copy of char(n) kept
// its padding, and a table created in SQLite held decimals as text.
const valueFormat = 1

// TypeReview is what a subscriber's rules do with the types of its target's columns.
type TypeReview struct {
	Mismatches [][]rule.Mismatch // for each rule
	Corrects   bool              // Install would have the rows of an earlier version written again
}

// ReviewTypes compares the types that the rules read with those that they write. It changes nothing.
func (e *Engine) ReviewTypes(ctx context.Context, hub wire.Hub) (TypeReview, error) {
	p, _, err := e.compile(ctx, hub)
	if err != nil {
		return TypeReview{}, err
	}
	var review TypeReview
	for _, r := range p.currentRules(e.Def.Rules) {
		review.Mismatches = append(review.Mismatches, r.Mismatches)
	}
	due, _ := e.dueCorrection(ctx, p) // a target without a ledger has nothing to correct
	review.Corrects = due.reload || len(due.retype) > 0
	return review, nil
}

// correction is what brings the rows of an earlier value format up to date.
type correction struct {
	reload bool
	retype []target.Table
}

func (e *Engine) dueCorrection(ctx context.Context, p *plan) (correction, error) {
	var due correction
	_, canRetype := e.target.(target.Retyper)
	for _, r := range p.currentRules(e.Def.Rules) {
		if canRetype && r.Def.Create && writesNumbersAsText(r) {
			table := target.Table{Name: r.Table.Name, Columns: r.Columns, Key: sqltarget.Names(r.Columns[:r.KeyLen])}
			due.retype = append(due.retype, table)
		}
		due.reload = due.reload || r.DropsPadding() || len(due.retype) > 0
	}
	if !due.reload {
		return due, nil
	}
	s, err := e.State(ctx)
	if _, superseded := errors.AsType[*SupersededError](err); superseded {
		return correction{}, nil // it writes nothing until a new revision is saved
	}
	if err != nil || s.Generation == 0 || s.ValueFormat >= valueFormat {
		return correction{}, err
	}
	due.reload = s.Rules != ""
	return due, nil
}

func writesNumbersAsText(r *rule.Rule) bool {
	into := wire.Schema{Columns: r.Table.Columns}
	return slices.ContainsFunc(r.Columns, func(c wire.Column) bool {
		isNumber := c.Kind == wire.Decimal || c.Kind == wire.BigInt || target.IsMoney(c)
		return isNumber && into.Columns[into.Index(c.Name)].Kind == wire.Text
	})
}

// correct makes the due correction, and reports whether a table may have changed. The reload is asked for
// first, because after a crash a retyped table would no longer show that it needs one.
func (e *Engine) correct(ctx context.Context, p *plan) (retyped bool, err error) {
	due, err := e.dueCorrection(ctx, p)
	if err != nil {
		return false, err
	}
	if due.reload {
		if err := e.forceReload(ctx); err != nil {
			return false, err
		}
	}
	if len(due.retype) == 0 {
		return false, nil
	}
	return true, e.target.(target.Retyper).Retype(ctx, due.retype)
}

// currentRules returns the subscriber's rules in their own order, compiled for the hub's current schemas.
func (p *plan) currentRules(defs []config.Rule) []*rule.Rule {
	seen := map[string]int{} // rules so far, by entity
	var rules []*rule.Rule
	for _, def := range defs {
		if _, stalls := p.stalls[def.Entity]; stalls {
			continue
		}
		rules = append(rules, p.rules[def.Entity][seen[def.Entity]].rule)
		seen[def.Entity]++
	}
	return rules
}
