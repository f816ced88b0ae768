package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
)

// TargetPlan is what one subscriber's target needs.
type TargetPlan struct {
	Subscriber config.Subscriber
	Statements []string
	Warnings   []string
	Unchecked  error // why its feed or target could not be asked; "tidings run" prepares the target once it can

	hub            wire.Hub
	checked        []config.Rule // with a wildcard rule expanded
	problems       []string
	types          writer.TypeReview
	leftovers      []writer.Leftover
	rulesAppliedAt time.Time // when the target's rules were applied, if that was after the store's latest revision
}

// needsInstall reports whether apply has anything to do in the target.
func (t TargetPlan) needsInstall() bool { return len(t.Statements) > 0 || t.types.Corrects }

// LocalHub describes a file's own hub to its subscribers.
func LocalHub(def config.Hub, entities []source.Entity) wire.Hub {
	hub := wire.Hub{Name: def.Name}
	if def.Follow != nil {
		hub.Scope = def.Follow.Scope
	}
	for _, e := range entities {
		hub.Schemas = append(hub.Schemas, e.Schema)
		if e.Shared {
			hub.Shared = append(hub.Shared, e.Name)
		}
	}
	return hub
}

// planTargets plans each subscriber's target. A failure is recorded in that subscriber's plan.
func planTargets(ctx context.Context, s *site.Site, file *config.File, entities []source.Entity) []TargetPlan {
	plans := make([]TargetPlan, len(file.Subscribers))
	var group errgroup.Group
	group.SetLimit(site.MaxParallel)
	for i, def := range file.Subscribers {
		t := &plans[i]
		t.Subscriber = def
		if def.Feed == "" {
			t.hub = LocalHub(*file.Hub, entities)
			if file.Hub.Follow == nil || len(entities) == 0 {
				def.Rules = rulesFor(def.Rules, entities) // an entity that the source lacks has been reported already
			}
		}
		group.Go(func() error {
			err := s.With(def, func(e *writer.Engine) error { return t.plan(ctx, e) })
			t.recordError(file, def, err)
			t.reportMismatches(file, s.Revision, t.checked)
			t.problems = append(t.problems, unreachableRules(file, t.Subscriber, t.hub)...)
			return nil
		})
	}
	_ = group.Wait() // the goroutines return no error
	return plans
}

func rulesFor(rules []config.Rule, entities []source.Entity) []config.Rule {
	return slices.DeleteFunc(slices.Clone(rules), func(r config.Rule) bool {
		return !r.IsWildcard() && !slices.ContainsFunc(entities, func(e source.Entity) bool { return e.Name == r.Entity })
	})
}

func (t *TargetPlan) plan(ctx context.Context, e *writer.Engine) (err error) {
	if t.Subscriber.Feed != "" {
		t.hub, err = describeRemoteHub(ctx, e)
		if err != nil {
			return err
		}
	}
	e, stalls := t.expand(ctx, e)
	t.checked = e.Def.Rules
	t.rulesAppliedAt, _ = e.LaterRevision(ctx) // a target without a ledger has none, and Plan reports an outage
	t.types, err = e.ReviewTypes(ctx, t.hub)
	if err != nil {
		return err
	}
	t.Statements, err = e.Plan(ctx, t.hub)
	if err != nil {
		return err
	}
	t.leftovers, err = e.NewLeftovers(ctx, t.hub)
	if err != nil {
		return err
	}
	t.Warnings, err = e.Warnings(ctx, t.hub)
	t.Warnings = append(t.Warnings, stalls...)
	return err
}

func describeRemoteHub(ctx context.Context, e *writer.Engine) (wire.Hub, error) {
	hub, err := e.Feed.Hub(ctx)
	if err != nil {
		return hub, err
	}
	if e.Def.Scope != "" && !hub.Scope.Contains(e.Def.Scope) {
		return hub, fmt.Errorf("scope %q is %w; use %q or a scope below it", e.Def.Scope, wire.ErrForbidden, hub.Scope)
	}
	return hub, nil
}

// recordError records a mistake in the subscriber's definition as a problem, and any other error as Unchecked.
// The checked subscriber may have fewer rules than the file's.
func (t *TargetPlan) recordError(file *config.File, checked config.Subscriber, err error) {
	path := "subscribers." + checked.Name
	faults, isFaults := errors.AsType[writer.RuleErrors](err)
	_, isUnfit := errors.AsType[target.UnfitError](err)
	switch {
	case isUnfit:
		t.problems = []string{file.Locate(path+".target", err.Error())}
	case isFaults:
		for _, fault := range faults {
			index := checked.DeclaredIndex(fault.Index)
			if len(checked.Rules) == len(t.Subscriber.Rules) {
				place := fmt.Sprintf("%s.rules[%d]", path, index)
				t.problems = append(t.problems, rule.Locate(file, place, fault.Err)...)
			} else {
				t.problems = append(t.problems, file.Locate(path+".rules", t.checked[fault.Index].Entity+": "+fault.Err.Error()))
			}
		}
	case errors.Is(err, wire.ErrUnauthorized):
		t.problems = []string{file.Locate(path+".token", err.Error())}
	case errors.Is(err, wire.ErrForbidden):
		t.problems = []string{file.Locate(path+".scope", err.Error())}
	default:
		t.Unchecked = err
	}
}

// supersedeTargets asks for a revision where a target has later rules than the store, as after a restore.
// Its subscriber stalls until one is saved.
func (p *Plan) supersedeTargets() {
	for _, t := range p.Targets {
		if t.rulesAppliedAt.IsZero() {
			continue
		}
		p.Changes = append(p.Changes, "replace the later rules in the target of subscriber "+t.Subscriber.Name)
		if t.rulesAppliedAt.After(p.After) {
			p.After = t.rulesAppliedAt
		}
	}
}
