// Package relay is the source of a hub that follows another hub's feed. It keeps a copy of what it
// follows in the store, and presents that copy as a database, so the rest of the hub works unchanged.
package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// Relay implements source.Source, source.Copy and source.PartialInstaller.
type Relay struct {
	name     string
	follow   config.Follow
	upstream client.Feed
	mirror   store.Mirror

	mu      sync.Mutex
	readers map[shapePair]wire.Schema // the results of readerOf
}

// New does not connect yet.
func New(hub config.Hub, upstream client.Feed, s *store.Store) *Relay {
	return &Relay{name: hub.Name, follow: *hub.Follow, upstream: upstream, mirror: s.Mirror(hub.Name), readers: map[shapePair]wire.Schema{}}
}

// Close has nothing to close: the store is the site's.
func (*Relay) Close() {}

// followed describes the followed hub, with the wanted entities only. It refuses a loop.
func (r *Relay) followed(ctx context.Context) (wire.Hub, error) {
	hub, err := r.upstream.Hub(ctx)
	if err != nil {
		return hub, err
	}
	if r.follow.Scope != "" && !hub.Scope.Contains(r.follow.Scope) {
		return hub, source.Broken("scope %q is outside the grant; use %q or a scope below it", r.follow.Scope, hub.Scope)
	}
	hub.Schemas = slices.DeleteFunc(hub.Schemas, func(s wire.Schema) bool {
		return len(r.follow.Entities) > 0 && !slices.Contains(r.follow.Entities, s.Entity)
	})
	for i, s := range hub.Schemas {
		via := append(s.Via, hub.Name)
		hub.Schemas[i].Via = via
		if slices.Contains(via, r.name) {
			return hub, source.Broken("%s comes by way of the hubs %v, and this hub is %s; "+
				"follow a hub outside the loop, or name this one differently", s.Entity, via, r.name)
		}
	}
	return hub, nil
}

// Entities returns all that the relay can serve. What is wrong with its definition comes as a *source.BrokenError.
func (r *Relay) Entities(ctx context.Context) ([]source.Entity, error) {
	hub, err := r.followed(ctx)
	if errors.Is(err, wire.ErrUnauthorized) {
		return nil, source.Broken("%v", err)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range r.follow.Entities {
		if schemaOf(hub, name) == nil {
			return nil, source.Broken("hub %s offers no entity %q to this token; check the name and the grant", hub.Name, name)
		}
	}
	return entitiesOf(hub), nil
}

// Offered returns what the relay can serve of what it wants.
func (r *Relay) Offered(ctx context.Context) ([]source.Entity, error) {
	hub, err := r.followed(ctx)
	if err != nil {
		return nil, err
	}
	return entitiesOf(hub), nil
}

func entitiesOf(hub wire.Hub) []source.Entity {
	entities := make([]source.Entity, len(hub.Schemas))
	for i, schema := range hub.Schemas {
		entities[i] = entityOf(hub, schema)
	}
	return entities
}

func schemaOf(hub wire.Hub, entity string) *wire.Schema {
	if i := slices.IndexFunc(hub.Schemas, func(s wire.Schema) bool { return s.Entity == entity }); i >= 0 {
		return &hub.Schemas[i]
	}
	return nil
}

// entityOf keeps the followed shape. A record's scope is read from synthetic columns, since the real
// ones need not be published, and any column's old value may be passed on.
func entityOf(hub wire.Hub, schema wire.Schema) source.Entity {
	e := source.Entity{Entity: config.Entity{Name: schema.Entity, Code: schema.Code, Events: schema.Events}, Schema: schema}
	e.Shared = slices.Contains(hub.Shared, schema.Entity)
	e.Evolve = slices.Contains(hub.Evolving, schema.Entity)
	if schema.Events {
		return e
	}
	e.Selected = slices.Clone(schema.Columns)
	for _, c := range schema.Columns {
		e.Content = append(e.Content, c.Name)
	}
	for i := range schema.Scope {
		name := "\x01level " + strconv.Itoa(i)
		e.Scope = append(e.Scope, name)
		e.Selected = append(e.Selected, wire.Column{Name: name, Kind: wire.Text})
	}
	return e
}

// Tables lists nothing: a relay's entities are not chosen from tables.
func (*Relay) Tables(context.Context) ([]source.Table, error) { return nil, nil }

// Describe returns one entity as the followed hub has it now.
func (r *Relay) Describe(ctx context.Context, def config.Entity) (source.Entity, error) {
	hub, err := r.followed(ctx)
	if err != nil {
		return source.Entity{}, err
	}
	if schema := schemaOf(hub, def.Name); schema != nil {
		return entityOf(hub, *schema), nil
	}
	return source.Entity{}, source.Broken("hub %s no longer offers it; run tidings apply to drop it", hub.Name)
}

// Plan is empty, as the store's migrations make the copy's tables.
func (*Relay) Plan(context.Context, []source.Entity) ([]string, error) { return nil, nil }

// Install says what Pull is to follow.
func (r *Relay) Install(ctx context.Context, entities []source.Entity) error {
	view := wire.View{Scope: r.follow.Scope}
	for _, e := range entities {
		view.Entities = append(view.Entities, e.Name)
	}
	if err := r.mirror.Install(ctx, encode(view), view.Entities); err != nil {
		return err
	}
	if !slices.ContainsFunc(entities, func(e source.Entity) bool { return e.Events }) {
		return nil
	}
	return r.startEvents(ctx)
}

// InstallSome is Install, since the copy follows all its entities with one cursor.
func (r *Relay) InstallSome(ctx context.Context, all []source.Entity, _ []string) error {
	return r.Install(ctx, all)
}

// PlanSome is empty, like Plan.
func (*Relay) PlanSome(context.Context, []source.Entity, []string) ([]string, error) { return nil, nil }

// Uninstall deletes the copy.
func (r *Relay) Uninstall(ctx context.Context) error { return r.mirror.Remove(ctx) }

// Check tells how the followed hub's entities differ from the published ones.
func (r *Relay) Check(ctx context.Context, entities []source.Entity) (findings []source.Finding, err error) {
	hub, err := r.followed(ctx)
	if err != nil {
		return nil, err
	}
	note := func(entity string, severity source.Severity, what string) {
		findings = append(findings, source.Finding{Entity: entity, Severity: severity, Text: "hub " + hub.Name + " " + what})
	}
	const (
		follows = "; a running relay follows by itself, or run tidings apply"
		held    = `, so what is new in it is held while a grant without "evolve: true" covers it; set that, and run tidings apply`
	)
	for _, e := range entities {
		switch now := schemaOf(hub, e.Name); {
		case now == nil:
			note(e.Name, source.Fault, "no longer offers it"+follows)
		case slices.Contains(hub.Evolving, e.Name) && !e.Evolve:
			note(e.Name, source.Drift, "lets it evolve"+held)
		case now.ID != e.Schema.ID:
			note(e.Name, source.Drift, "has changed its shape"+follows)
		case slices.Contains(hub.Shared, e.Name) != e.Shared:
			note(e.Name, source.Drift, `has changed its setting "shared"`+follows)
		}
	}
	for _, e := range entitiesOf(hub) {
		if e.Evolve && !slices.ContainsFunc(entities, func(published source.Entity) bool { return published.Name == e.Name }) {
			note("", source.Drift, fmt.Sprintf("has a new entity %s that evolves%s", e.Name, held))
		}
	}
	return findings, nil
}
