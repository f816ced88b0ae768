package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
)

// Plan is the difference between some definitions and what is in place.
type Plan struct {
	store.SaveInput
	Changes []string // to the definitions, in words; with none, no revision is saved

	Store   []string // statements
	Source  []string
	Targets []TargetPlan

	// Obstacle is why the plan changes nothing but grants. See planRestrictions.
	Obstacle error
	Partial  bool // the definitions ask for more than such a plan does

	publish []string
}

// TargetPlan is what one subscriber's target needs.
type TargetPlan struct {
	Subscriber config.Subscriber
	Statements []string
	Unchecked  error // why its feed or target could not be asked; run prepares it once it can

	hub      wire.Hub
	problems []string
	later    time.Time // when the target's rules were applied, if that was after the store's latest revision
}

// Idle reports whether all is in place.
func (p *Plan) Idle() bool {
	return len(p.Changes)+len(p.Store)+len(p.Source)+len(p.Resync) == 0 &&
		!slices.ContainsFunc(p.Targets, func(t TargetPlan) bool { return len(t.Statements) > 0 })
}

// StoreBytes estimates the size of the store's copy of the records: their JSON, and a row and two
// index entries for each.
func (p *Plan) StoreBytes() (rows, size int64) {
	for _, e := range p.Entities {
		perRow := int64(250)
		for _, c := range e.Schema.Columns {
			perRow += int64(len(c.Name)) + 6
		}
		rows, size = rows+e.Rows, size+e.Bytes+e.Rows*perRow
	}
	return rows, size
}

// NewPlan checks a file's definitions against the databases, and changes nothing. All that is wrong
// with them comes as one *config.Error. Held columns that are to be published are named as ENTITY.COLUMN.
func NewPlan(ctx context.Context, s *site.Site, file *config.File, publish ...string) (*Plan, error) {
	return planDefinitions(ctx, s, file, hashed(file.Definitions), publish)
}

// planDefinitions checks a file, and plans a revision with these definitions.
func planDefinitions(ctx context.Context, s *site.Site, file *config.File, defs config.Definitions, publish []string) (*Plan, error) {
	p, err := planAll(ctx, s, file, defs, publish)
	if err == nil {
		return p, nil
	}
	if restrictions := planRestrictions(s, defs, publish, err); restrictions != nil {
		return restrictions, nil
	}
	return nil, err
}

func planAll(ctx context.Context, s *site.Site, file *config.File, defs config.Definitions, publish []string) (*Plan, error) {
	p := &Plan{SaveInput: store.SaveInput{Revision: store.Revision{Number: s.Revision.Number + 1, Definitions: defs}}, publish: publish}
	var problems []string
	var err error
	if p.Store, err = s.Store.Plan(ctx); err != nil {
		return nil, err
	}
	if p.Entities, problems, err = describeEntities(ctx, s, file, publish); err != nil {
		return nil, err
	}
	if len(problems) == 0 {
		problems = publishProblems(p.Entities, publish)
	}
	unfit, err := encodingProblems(ctx, s)
	if err != nil {
		return nil, err
	}
	problems = slices.Concat(unfit, problems, hiddenProblems(file, p.Entities))
	p.Targets = planTargets(ctx, s, file, p.Entities)
	for _, t := range p.Targets {
		problems = append(problems, t.problems...)
	}
	loops, err := loopProblems(ctx, s, file, p)
	if err != nil {
		return nil, err
	}
	problems = append(problems, loops...)
	if len(problems) > 0 {
		return nil, &config.Error{Problems: append(problems, heldRemedies(p.Entities, problems)...)}
	}
	p.Changes = changes(s.Revision, p.Revision)
	p.supersedeTargets()
	if file.Hub != nil {
		err = planSource(ctx, s, p)
	}
	return p, err
}

// hashed returns definitions as a revision keeps them.
func hashed(defs config.Definitions) config.Definitions {
	if defs.Hub != nil {
		defs.Hub = new(*defs.Hub)
		defs.Hub.Grants = slices.Clone(defs.Hub.Grants)
		for i, g := range defs.Hub.Grants {
			defs.Hub.Grants[i].Token = g.Token.Hash()
		}
	}
	return defs
}

// describeEntities returns the entities that the source has, and what is wrong with the others.
func describeEntities(ctx context.Context, s *site.Site, file *config.File, publish []string) (entities []source.Entity, problems []string, err error) {
	if file.Hub == nil {
		return nil, nil, nil
	}
	if relay, ok := s.Source.(source.Copy); ok {
		entities, err = relay.Entities(ctx)
		if broken, ok := errors.AsType[*source.BrokenError](err); ok {
			return nil, []string{file.Locate("hub.follow", broken.Reason)}, nil
		}
		return entities, nil, err
	}
	for _, def := range file.Hub.Entities {
		e, err := Describe(ctx, s, def, publish...)
		if broken, ok := errors.AsType[*source.BrokenError](err); ok {
			problems = append(problems, file.Locate("hub.entities."+def.Name, broken.Reason))
		} else if err != nil {
			return nil, nil, err
		} else {
			entities = append(entities, e)
		}
	}
	return entities, problems, nil
}

// planSource also finds the entities to be read again: those that are new or changed, and those whose
// capture is at fault and may have missed changes.
func planSource(ctx context.Context, s *site.Site, p *Plan) (err error) {
	if p.Source, err = s.Source.Plan(ctx, p.Entities); err != nil {
		return err
	}
	var findings []source.Finding
	if len(p.Source) > 0 && s.Revision.Number > 0 {
		if findings, err = s.Source.Check(ctx, s.Revision.Entities); err != nil {
			return err
		}
	}
	before := index(s.Revision.Entities, func(e source.Entity) string { return e.Name })
	for _, e := range p.Entities {
		old, existed := before[e.Name]
		faulty := slices.ContainsFunc(findings, func(f source.Finding) bool {
			return f.Severity == source.Fault && (f.Entity == e.Name || f.Entity == "")
		})
		if !e.Events && (!existed || faulty || !same(published(old), published(e))) {
			p.Resync = append(p.Resync, e)
		}
		if existed && (old.Events != e.Events || !slices.Equal(keyKinds(old.Schema), keyKinds(e.Schema))) {
			p.Rekeyed = append(p.Rekeyed, e.Name)
		}
	}
	return nil
}

// published leaves out of an entity what has no bearing on its records.
func published(e source.Entity) source.Entity {
	e.Description, e.Resync = "", ""
	return e
}

func keyKinds(s wire.Schema) (kinds []wire.Kind) {
	for _, name := range s.Key {
		kinds = append(kinds, s.Columns[s.Index(name)].Kind)
	}
	return kinds
}

// LocalHub describes a file's own hub to its subscribers.
func LocalHub(def config.Hub, entities []source.Entity) wire.Hub {
	hub := wire.Hub{Name: def.Name}
	for _, e := range entities {
		hub.Schemas = append(hub.Schemas, e.Schema)
	}
	return hub
}

func planTargets(ctx context.Context, s *site.Site, file *config.File, entities []source.Entity) []TargetPlan {
	plans := make([]TargetPlan, len(file.Subscribers))
	var group errgroup.Group
	group.SetLimit(site.MaxParallel)
	for i, def := range file.Subscribers {
		t := &plans[i]
		if t.Subscriber = def; def.Feed == "" {
			t.hub = LocalHub(*file.Hub, entities)
			// An entity that the source lacks has been reported already.
			def.Rules = slices.DeleteFunc(slices.Clone(def.Rules), func(r config.Rule) bool {
				return (file.Hub.Follow == nil || len(entities) == 0) && !slices.ContainsFunc(entities, func(e source.Entity) bool { return e.Name == r.Entity })
			})
		}
		group.Go(func() error {
			t.sort(file, def, s.With(def, func(e *writer.Engine) (err error) {
				if def.Feed != "" {
					if t.hub, err = remoteHub(ctx, e); err != nil {
						return err
					}
				}
				t.later, _ = e.LaterRevision(ctx) // a target without a ledger has none, and Plan reports an outage
				t.Statements, err = e.Plan(ctx, t.hub)
				return err
			}))
			return nil
		})
	}
	_ = group.Wait() // each plan holds its own failure
	return plans
}

func remoteHub(ctx context.Context, e *writer.Engine) (wire.Hub, error) {
	hub, err := e.Feed.Hub(ctx)
	if err == nil && e.Def.Scope != "" && !hub.Scope.Contains(e.Def.Scope) {
		err = fmt.Errorf("scope %q is %w; use %q or a scope below it", e.Def.Scope, wire.ErrForbidden, hub.Scope)
	}
	return hub, err
}

// sort tells what is wrong with a subscriber's definition from a server that is out of reach.
func (t *TargetPlan) sort(file *config.File, checked config.Subscriber, err error) {
	path := "subscribers." + checked.Name
	faults, isFaults := errors.AsType[writer.RuleErrors](err)
	_, isUnfit := errors.AsType[target.UnfitError](err)
	switch {
	case isUnfit:
		t.problems = []string{file.Locate(path+".target", err.Error())}
	case isFaults:
		for _, fault := range faults {
			if len(checked.Rules) == len(t.Subscriber.Rules) {
				t.problems = append(t.problems, file.Locate(fmt.Sprintf("%s.rules[%d]", path, fault.Index), fault.Err.Error()))
			} else {
				t.problems = append(t.problems, file.Locate(path+".rules", checked.Rules[fault.Index].Entity+": "+fault.Err.Error()))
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

func same[T any](a, b T) bool {
	x, _ := json.Marshal(a, json.Deterministic(true)) // Save reports what cannot be JSON
	y, _ := json.Marshal(b, json.Deterministic(true))
	return bytes.Equal(x, y)
}

func index[T any](items []T, name func(T) string) map[string]T {
	byName := make(map[string]T, len(items))
	for _, item := range items {
		byName[name(item)] = item
	}
	return byName
}

// supersedeTargets asks for a revision where a target has later rules than the store, as after a restore.
// Its subscriber stalls until one is saved.
func (p *Plan) supersedeTargets() {
	for _, t := range p.Targets {
		if t.later.IsZero() {
			continue
		}
		p.Changes = append(p.Changes, "replace the later rules in the target of subscriber "+t.Subscriber.Name)
		if t.later.After(p.After) {
			p.After = t.later
		}
	}
}
