package admin

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// tableChange is a table that may lose rows: a subscriber's, or an entity as the consumers of a grant or a relay have it.
type tableChange struct {
	owner config.Item
	table string
	parts []tablePart

	keepsOthers func() bool // if set, whether the owner is left with records of other entities
}

// tablePart is the rows that one entity gives a table, before and after the plan.
type tablePart struct {
	before, after *tally
	rekeyed       bool
}

// removalFinder works out which tables a plan may take rows from, and has their rows counted.
type removalFinder struct {
	*Plan
	site             *site.Site
	before, after    map[string]source.Entity
	reselected       map[string]bool // the entities that may have other records, or have them in other scopes
	census           census
	tables           []*tableChange
	followsOtherView bool // a relay's scope changes
}

// removals counts the rows that the plan removes from each table. It reads records only where the plan selects others.
func (p *Plan) removals(ctx context.Context, s *site.Site) []Risk {
	name := func(e source.Entity) string { return e.Name }
	f := &removalFinder{Plan: p, site: s, before: index(p.applied.Entities, name), after: index(p.Entities, name)}
	if p.Hub != nil && p.applied.Hub != nil {
		f.findReselected()
		f.addGrants()
	}
	applied := index(p.applied.Subscribers, subscriberName)
	for _, t := range p.Targets {
		if old, existed := applied[t.Subscriber.Name]; existed {
			f.addSubscriber(ctx, old, t)
		}
	}
	f.census.take(ctx)
	var risks []Risk
	for _, t := range f.tables {
		if risk, removes := t.risk(); removes {
			risks = append(risks, risk)
		}
	}
	return risks
}

func (f *removalFinder) findReselected() {
	was, is := f.applied.Hub, f.Hub
	f.followsOtherView = is.Follow != nil && was.Follow != nil && is.Follow.Scope != was.Follow.Scope
	otherSource := was.Source.String() != is.Source.String()
	f.reselected = map[string]bool{}
	for _, e := range f.Entities {
		old, existed := f.before[e.Name]
		if !existed || e.Events || old.Events {
			continue
		}
		otherRecords := otherSource || old.Table != e.Table || old.Query != e.Query
		if f.followsOtherView || otherRecords || old.Shared != e.Shared || !slices.Equal(old.Scope, e.Scope) {
			f.reselected[e.Name] = true
		}
		if f.followsOtherView {
			part := f.localPart(e.Name, selection{}, selection{})
			f.tables = append(f.tables, &tableChange{owner: config.Item{Kind: hubItem, Name: is.Name}, table: e.Name, parts: part})
		}
	}
}

// localPart counts an entity of the site's own hub. It returns nothing unless both revisions have it as a table.
func (f *removalFinder) localPart(entity string, was, is selection) []tablePart {
	old, existed := f.before[entity]
	next, stays := f.after[entity]
	if !stays || next.Events {
		return nil
	}
	published := reading{entity: entity, from: "hub", read: readFeed(f.site.Feed, entity)}
	planned := published
	switch {
	case f.followsOtherView:
		follow := f.Hub.Follow
		upstream := readFeed(f.site.RemoteFeed(config.Subscriber{Feed: follow.Feed, Token: follow.Token}), entity)
		planned = reading{entity: entity, from: "upstream", read: upstream.within(follow.Scope)}
	case f.Hub.Follow == nil && (f.reselected[entity] || old.Schema.ID != next.Schema.ID):
		planned = reading{entity: entity, from: "source", read: readSource(f.site, next)}
	}
	was.shared = old.Shared
	is.shared = next.Shared
	part := tablePart{before: new(tally), after: f.census.add(planned, is)}
	if existed && !old.Events {
		part.before = f.census.add(published, was)
		part.rekeyed = !keepsKeys(old.Schema, next.Schema)
	}
	return []tablePart{part}
}

func (f *removalFinder) addGrants() {
	applied := index(f.applied.Hub.Grants, func(g config.Grant) string { return g.Name })
	for _, g := range f.Hub.Grants {
		old, existed := applied[g.Name]
		narrows := !g.Scope.Contains(old.Scope)
		if !existed || !narrows && len(f.reselected) == 0 {
			continue
		}
		var own []tablePart // without the shared entities, whose records reach even a mistyped scope
		for _, e := range f.Entities {
			if !covers(old, e.Name) || !covers(g, e.Name) || !narrows && !f.reselected[e.Name] {
				continue
			}
			parts := f.localPart(e.Name, selection{scope: old.Scope}, selection{scope: g.Scope})
			if !e.Shared {
				own = append(own, parts...)
			}
			t := &tableChange{owner: config.Item{Kind: grantItem, Name: g.Name}, table: e.Name, parts: parts}
			// Narrowing a grant takes access away, so it is held up only if the new scope has no records at all.
			t.keepsOthers = func() bool {
				return narrows && slices.ContainsFunc(own, func(part tablePart) bool { return part.after.total > 0 })
			}
			f.tables = append(f.tables, t)
		}
	}
}

// addSubscriber adds the tables that both definitions write. The rows of any other table stay, as do those of another target.
func (f *removalFinder) addSubscriber(ctx context.Context, old config.Subscriber, t TargetPlan) {
	next := t.Subscriber
	local := next.Feed == ""
	narrows := !next.Scope.Contains(old.Scope)
	unchanged := !narrows && config.Same(old.Rules, next.Rules) && (!local || len(f.reselected) == 0)
	otherTarget := old.Target.String() != next.Target.String() && !old.Target.SameDatabase(next.Target)
	if unchanged || otherTarget || local != (old.Feed == "") {
		return
	}
	oldRules := groupRules(old.Expand(t.hub).Rules)
	nextRules := groupRules(next.Expand(t.hub).Rules)
	var affected []string
	for _, g := range nextRules {
		was := findGroup(oldRules, g)
		mayLose := narrows || local && f.reselected[g.entity] || !sameFilters(was, g.rules)
		if len(was) > 0 && mayLose && g.rules[0].Delete != config.DeleteIgnore && !slices.Contains(affected, g.table) {
			affected = append(affected, g.table)
		}
	}
	if len(affected) == 0 || neverLoaded(ctx, f.site, next) {
		return
	}
	for _, table := range affected {
		change := &tableChange{owner: config.Item{Kind: config.SubscriberItem, Name: next.Name}, table: table}
		for _, g := range nextRules {
			if g.table != table {
				continue
			}
			was := selection{scope: old.Scope, rules: findGroup(oldRules, g)}
			is := selection{scope: next.Scope, rules: g.rules}
			var parts []tablePart
			if local {
				parts = f.localPart(g.entity, was, is)
			} else {
				parts = f.remotePart(t, g.entity, was, is)
			}
			if len(parts) > 0 && (len(was.rules) == 0 || g.rules[0].Delete == config.DeleteIgnore) {
				parts[0].before = new(tally)
			}
			change.parts = append(change.parts, parts...)
		}
		f.tables = append(f.tables, change)
	}
}

// remotePart counts an entity of another site's hub.
func (f *removalFinder) remotePart(t TargetPlan, entity string, was, is selection) []tablePart {
	if slices.ContainsFunc(t.hub.Schemas, func(s wire.Schema) bool { return s.Entity == entity && s.Events }) {
		return nil
	}
	was.shared = slices.Contains(t.hub.Shared, entity)
	is.shared = was.shared
	count := func(s selection) *tally {
		from := "feed " + t.Subscriber.Name + " " + string(s.scope)
		return f.census.add(reading{entity: entity, from: from, read: readFeed(f.site.RemoteFeed(t.Subscriber), entity)}, s)
	}
	return []tablePart{{after: count(is), before: count(was)}}
}

// neverLoaded reports whether a subscriber's target certainly has no row from it.
func neverLoaded(ctx context.Context, s *site.Site, def config.Subscriber) bool {
	ctx, stop := context.WithTimeout(ctx, site.RequestTimeout)
	defer stop()
	var state writer.State
	err := s.With(def, func(e *writer.Engine) (err error) {
		state, err = e.State(ctx)
		return err
	})
	return err == nil && state.Step == 0
}

// ruleGroup is the rules that write one entity to one table.
type ruleGroup struct {
	entity, table string
	rules         []config.Rule
}

func groupRules(rules []config.Rule) (groups []ruleGroup) {
	for _, r := range rules {
		table := rule.TableName(r)
		i := slices.IndexFunc(groups, func(g ruleGroup) bool { return g.entity == r.Entity && g.table == table })
		if i < 0 {
			groups = append(groups, ruleGroup{entity: r.Entity, table: table, rules: []config.Rule{r}})
		} else {
			groups[i].rules = append(groups[i].rules, r)
		}
	}
	return groups
}

func findGroup(groups []ruleGroup, like ruleGroup) []config.Rule {
	for _, g := range groups {
		if g.entity == like.entity && g.table == like.table {
			return g.rules
		}
	}
	return nil
}

func sameFilters(a, b []config.Rule) bool {
	return slices.EqualFunc(a, b, func(x, y config.Rule) bool { return x.Where == y.Where && x.Each == y.Each })
}

// risk reports what the table loses, once its rows are counted.
func (t *tableChange) risk() (Risk, bool) {
	var had, left, removed int
	var failure error
	complete := true
	for _, part := range t.parts {
		had += part.before.total
		left += part.after.total
		removed += part.removed()
		failure = cmp.Or(failure, part.before.err, part.after.err)
		complete = complete && !part.before.cutShort && !part.after.cutShort
	}
	owner := t.owner.Kind + " " + t.owner.Name
	risk := Risk{Kind: Removes, Item: t.owner, Which: t.table}
	empties := failure == nil && had > 0 && left == 0
	if empties && (t.keepsOthers == nil || !t.keepsOthers()) {
		risk.Kind = Empties
	}
	switch {
	case failure != nil:
		risk.Text = sentence("This may remove rows from %s of %s. They could not be counted: %s", t.table, owner, failure.Error())
	case !complete && empties:
		risk.Text = sentence("This may empty %s of %s. It has too many rows to count, and none was found that stays.", t.table, owner)
	case !complete:
		risk.Text = sentence("This may remove rows from %s of %s. It has too many to count.", t.table, owner)
	case empties:
		risk.Text = sentence("This empties %s of %s. Rows to be removed: %s.", t.table, owner, strconv.Itoa(had))
	case removed > 0:
		risk.Text = sentence("This removes rows from %s of %s: %s of %s.", t.table, owner, strconv.Itoa(removed), strconv.Itoa(had))
	default:
		return Risk{}, false
	}
	return risk, true
}

func (part tablePart) removed() (rows int) {
	if part.rekeyed { // each record's rows are replaced, which is no loss
		return max(part.before.total-part.after.total, 0)
	}
	for key, had := range part.before.rows {
		rows += max(had-part.after.rows[key], 0)
	}
	return rows
}
