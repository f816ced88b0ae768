package admin

import (
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// Effect is what a plan does to one entity's records.
type Effect struct {
	Kind        EffectKind
	Entity      string
	Rows        int64 // the source's estimate for the whole table, or 0 if there is none
	Subscribers Names // this site's, whose targets it concerns
	Grants      Names // whose consumers it concerns
}

// EffectKind says what is read, written and removed. Its values appear in the console's templates.
type EffectKind string

// The kinds of effect. With the first five, the hub reads every row of the entity.
const (
	Loaded    EffectKind = "loaded"    // the entity is new
	Compared  EffectKind = "compared"  // only the records that differ are written or removed
	Rewritten EffectKind = "rewritten" // every record is written again
	Rekeyed   EffectKind = "rekeyed"   // as Rewritten, and the records under old keys are removed
	Returned  EffectKind = "returned"  // as Rewritten, and the records that the table has lost are removed
	Reloaded  EffectKind = "reloaded"  // subscribers load it from the hub's records, and remove what their rules no longer produce
	Stopped   EffectKind = "stopped"   // the entity is removed, and its rows stay in the targets
)

// Names are those of subscribers or grants.
type Names []string

// String lists the first few names.
func (names Names) String() string {
	const listed = 5
	if len(names) > listed {
		return strings.Join(names[:listed], ", ") + ", …"
	}
	return strings.Join(names, ", ")
}

// Effects lists what applying the plan does to records: the hub's part, and then that of the subscribers.
func (p *Plan) Effects() (effects []Effect) {
	if p.Obstacle != nil {
		return nil
	}
	applied := index(p.applied.Entities, func(e source.Entity) string { return e.Name })
	for _, e := range p.Resync {
		effects = append(effects, newEffect(p.resyncKind(applied, e), e, p.Revision))
	}
	planned := index(p.Entities, func(e source.Entity) string { return e.Name })
	for _, e := range p.applied.Entities {
		if _, stays := planned[e.Name]; !stays && !e.Events {
			effects = append(effects, newEffect(Stopped, e, p.applied))
		}
	}
	return append(effects, p.reloads(applied, planned)...)
}

// StartsEpoch reports whether every consumer must reload everything. That is so when an entity returns whose keys were not kept.
func (p *Plan) StartsEpoch() bool {
	return slices.ContainsFunc(p.Entities, func(e source.Entity) bool {
		keysKept, wasRemoved := p.removed[e.Name]
		return wasRemoved && !keysKept
	})
}

func (p *Plan) resyncKind(applied map[string]source.Entity, e source.Entity) EffectKind {
	old, existed := applied[e.Name]
	_, wasRemoved := p.removed[e.Name]
	switch {
	case wasRemoved:
		return Returned
	case !existed || old.Events:
		return Loaded
	case !keepsKeys(old.Schema, e.Schema):
		return Rekeyed
	case old.RecordShape() != e.RecordShape():
		return Rewritten
	}
	return Compared
}

// keepsKeys reports whether each record certainly keeps the text of its key.
func keepsKeys(old, next wire.Schema) bool {
	if !slices.Equal(source.KeyIdentities(old), source.KeyIdentities(next)) {
		return false
	}
	for i, name := range next.Key {
		was := old.Columns[old.Index(old.Key[i])]
		is := next.Columns[next.Index(name)]
		was.Name, was.ID = is.Name, is.ID
		integers := (was.Kind == wire.Int || was.Kind == wire.BigInt) && (is.Kind == wire.Int || is.Kind == wire.BigInt)
		if !integers && !source.KeepsValues([]wire.Column{was}, []wire.Column{is}) {
			return false
		}
	}
	return true
}

// newEffect returns an effect on all who get an entity under a revision.
func newEffect(kind EffectKind, e source.Entity, rev store.Revision) Effect {
	effect := Effect{Kind: kind, Entity: e.Name, Rows: e.Rows}
	for _, s := range rev.Subscribers {
		if s.Feed == "" && len(effectiveRules(s, e.Name)) > 0 {
			effect.Subscribers = append(effect.Subscribers, s.Name)
		}
	}
	for _, g := range rev.Hub.Grants {
		if len(g.Entities) == 0 || slices.Contains(g.Entities, e.Name) {
			effect.Grants = append(effect.Grants, g.Name)
		}
	}
	return effect
}

// reloads lists the entities that subscribers load because their own definitions are new or changed.
func (p *Plan) reloads(applied, planned map[string]source.Entity) (effects []Effect) {
	before := index(p.applied.Subscribers, func(s config.Subscriber) string { return s.Name })
	place := map[string]int{} // in effects, by entity
	for _, t := range p.Targets {
		now := t.Subscriber
		old, existed := before[now.Name]
		all := !existed || old.Scope != now.Scope || now.Scope != "" && now.Feed == "" && sharingChanges(now, applied, planned)
		if !all && config.Same(old.Rules, now.Rules) {
			continue
		}
		for _, schema := range t.hub.Schemas {
			name := schema.Entity
			rules := effectiveRules(now, name)
			_, isPublished := applied[name]
			loadedByHub := now.Feed == "" && !isPublished
			if len(rules) == 0 || schema.Events || loadedByHub || !all && config.Same(effectiveRules(old, name), rules) {
				continue
			}
			if _, listed := place[name]; !listed {
				place[name] = len(effects)
				effects = append(effects, Effect{Kind: Reloaded, Entity: name})
			}
			effect := &effects[place[name]]
			effect.Subscribers = append(effect.Subscribers, now.Name)
			if now.Feed == "" {
				effect.Rows = planned[name].Rows
			}
		}
	}
	return effects
}

// sharingChanges reports whether sharing is turned on or off for an entity that a subscriber gets.
func sharingChanges(s config.Subscriber, applied, planned map[string]source.Entity) bool {
	for name, e := range planned {
		if e.Shared != applied[name].Shared && len(effectiveRules(s, name)) > 0 {
			return true
		}
	}
	return false
}

// effectiveRules returns a subscriber's rules for an entity, without the settings that decide no row.
func effectiveRules(s config.Subscriber, entity string) (rules []config.Rule) {
	for _, name := range []string{entity, config.AllEntities} {
		for _, r := range s.Rules {
			if r.Entity == name {
				r.Entity, r.Description, r.Create = "", "", false
				rules = append(rules, r)
			}
		}
		if len(rules) > 0 {
			break
		}
	}
	return rules
}
