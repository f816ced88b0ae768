package wizard

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/discover"
	"github.com/tidings/tidings/internal/setup/draft"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/subscriber/rule"
)

// parallelQueries is how many tables are described at a time.
const parallelQueries = 4

// Table is one of the source's tables, as an entity that the task has or could have.
type Table struct {
	config.Entity
	Chosen    bool
	Applied   bool   // the running task publishes it
	ByPattern bool   // the hub's patterns decide on it, so it cannot be left out here
	Keyless   bool   // it cannot be chosen, for lack of a primary key
	Obstacle  string // any other reason why it cannot be chosen
}

// Selectable reports whether Choose can add or remove the table.
func (t Table) Selectable() bool { return !t.ByPattern && !t.Keyless && t.Obstacle == "" }

// Tables lists the source's catalog in one query: first the tables that the draft has, and then the others.
func (d *Draft) Tables(ctx context.Context) ([]Table, error) {
	src, err := d.openCatalog(d.Hub.Source)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	listed, err := src.Tables(ctx)
	if err != nil {
		return nil, err
	}
	var tables []Table
	entities := d.Entities()
	for i, e := range entities {
		if !e.Events {
			applied := slices.ContainsFunc(d.Applied.Entities, func(a source.Entity) bool { return a.Name == e.Name })
			byPattern := i >= len(d.Hub.Entities) || discover.Selects(*d.Hub, e.Table)
			tables = append(tables, Table{Entity: e, Chosen: true, Applied: applied, ByPattern: byPattern})
		}
	}
	hub := *d.Hub
	hub.Entities = entities
	hub.Tables = &config.Tables{Include: []string{"*"}}
	found := discover.Find(discover.Input{
		Definitions: config.Definitions{Hub: &hub, Subscribers: d.Subscribers},
		Tables:      listed, Applied: d.Applied.Entities, Retired: d.Applied.Retired,
	})
	for _, c := range found.Candidates {
		hasKey := slices.ContainsFunc(listed, func(t source.Table) bool { return t.Name == c.Table && t.HasKey })
		tables = append(tables, Table{Entity: c.Entity, Applied: c.Applied, Keyless: !hasKey && !c.Applied, Obstacle: c.Obstacle})
	}
	return tables, nil
}

// Choose makes the tables with these entity names the task's, and gives each target a rule for each one that is added.
// A table that the task already has keeps its rules, and an applied one that returns gets its own back.
// Skipped says which tables cannot be published, and why. After an error the draft must not be saved.
func (d *Draft) Choose(ctx context.Context, names []string) (skipped []string, err error) {
	tables, err := d.Tables(ctx)
	if err != nil {
		return nil, err
	}
	var added []config.Entity
	for _, t := range tables {
		wanted := slices.Contains(names, t.Name)
		switch {
		case !t.Selectable() || wanted == t.Chosen:
		case !wanted:
			d.removeEntity(t.Name)
		case t.Applied:
			d.restoreEntity(t.Name)
		default:
			t.Evolve = d.mayEvolve()
			added = append(added, t.Entity)
		}
	}
	described, skipped, err := d.describePublishable(ctx, added)
	if err != nil {
		return nil, err
	}
	for _, e := range added {
		if slices.ContainsFunc(described, func(ok source.Entity) bool { return ok.Name == e.Name }) {
			d.Hub.Entities = append(d.Hub.Entities, e)
		}
	}
	for i := range d.Subscribers {
		if err := d.addRules(ctx, &d.Subscribers[i], described); err != nil {
			return nil, err
		}
	}
	return skipped, nil
}

// mayEvolve reports whether every grant that would cover a new entity accepts columns that nobody has reviewed.
func (d *Draft) mayEvolve() bool {
	return !slices.ContainsFunc(d.Hub.Grants, func(g config.Grant) bool { return len(g.Entities) == 0 && !g.Evolve })
}

func (d *Draft) removeEntity(name string) {
	d.Hub.Entities = slices.DeleteFunc(d.Hub.Entities, func(e config.Entity) bool { return e.Name == name })
	for i := range d.Subscribers {
		LeaveOut(&d.Subscribers[i], name)
	}
}

// restoreEntity undoes removeEntity for an applied entity, so that its excluded and masked columns stay so.
func (d *Draft) restoreEntity(name string) {
	for _, e := range d.Applied.Hub.Entities {
		if e.Name == name {
			d.Hub.Entities = append(d.Hub.Entities, e)
		}
	}
	for i := range d.Subscribers {
		d.restoreRules(&d.Subscribers[i], name)
	}
}

func (d *Draft) restoreRules(s *config.Subscriber, entity string) {
	for _, applied := range d.Applied.Subscribers {
		for _, r := range applied.Rules {
			if applied.Name == s.Name && r.Entity == entity {
				s.Rules = append(s.Rules, r)
			}
		}
	}
}

// LeaveOut removes a subscriber's rules for an entity.
func LeaveOut(s *config.Subscriber, entity string) {
	s.Rules = slices.DeleteFunc(s.Rules, func(r config.Rule) bool { return r.Entity == entity })
}

// MapAll gives a subscriber a rule for each of the task's tables that it has none for.
func (d *Draft) MapAll(ctx context.Context, s *config.Subscriber) error {
	return d.Map(ctx, s, func(config.Entity) bool { return true })
}

// Map is MapAll for some of the tables. A table gets back the rules that are applied for it, if there are any.
func (d *Draft) Map(ctx context.Context, s *config.Subscriber, wanted func(config.Entity) bool) error {
	var unmapped []config.Entity
	for _, e := range d.Entities() {
		if e.Events || !wanted(e) || s.HasOwnRule(e.Name) {
			continue
		}
		d.restoreRules(s, e.Name)
		if !s.HasOwnRule(e.Name) {
			unmapped = append(unmapped, e)
		}
	}
	described, _, err := d.describePublishable(ctx, unmapped) // the plan reports the others
	if err != nil {
		return err
	}
	return d.addRules(ctx, s, described)
}

// addRules drafts a subscriber's rules for some entities, unless it has a rule for all, follows another hub, or is no SQL database.
func (d *Draft) addRules(ctx context.Context, s *config.Subscriber, entities []source.Entity) error {
	if len(entities) == 0 || !Mappable(*s) {
		return nil
	}
	rules, sharesTriggers, err := draft.Rules(ctx, d.in.Engines(), d.Hub.Source, *s, entities)
	if err != nil {
		return err
	}
	if sharesTriggers && len(s.Rules) == 0 {
		s.Triggers = config.SkipTriggers
	}
	for i, r := range rules {
		if len(entities[i].Scope) < s.Scope.Depth() && !entities[i].Shared {
			continue // none of its records lies in the subscriber's scope
		}
		matchesUsedTable := slices.ContainsFunc(s.Rules, func(other config.Rule) bool { return rule.TableName(other) == r.Table })
		if matchesUsedTable {
			r = config.Rule{Entity: r.Entity, Create: true}
		}
		s.Rules = append(s.Rules, r)
	}
	return nil
}

// Mappable reports whether rules can be drafted for a subscriber.
func Mappable(s config.Subscriber) bool {
	return s.Feed == "" && !s.HasWildcard() && (HasFields(s.Target) || s.Target.Scheme() == "sqlite")
}

// description is an entity as the source has it, or why it cannot be published.
type description struct {
	source.Entity
	broken string
}

// describe asks the source about some entities, and answers in their order.
func (d *Draft) describe(ctx context.Context, entities []config.Entity) ([]description, error) {
	src, err := d.openCatalog(d.Hub.Source)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	all := make([]description, len(entities))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelQueries)
	for i, def := range entities {
		group.Go(func() (err error) {
			all[i].Entity, err = src.Describe(ctx, def)
			if broken, ok := errors.AsType[*source.BrokenError](err); ok {
				all[i].broken = broken.Reason
				return nil
			}
			return err
		})
	}
	return all, group.Wait()
}

func (d *Draft) describePublishable(ctx context.Context, defs []config.Entity) (described []source.Entity, skipped []string, err error) {
	all, err := d.describe(ctx, defs)
	if err != nil {
		return nil, nil, err
	}
	for i, e := range all {
		if e.broken == "" {
			described = append(described, e.Entity)
		} else {
			skipped = append(skipped, fmt.Sprintf("%s: %s", defs[i].Table, e.broken))
		}
	}
	return described, skipped, nil
}
