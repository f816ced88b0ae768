package hub

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/seal"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// Catalog is one revision of a hub's definitions, indexed. It never changes.
type Catalog struct {
	config.Hub
	Revision int
	Entities []source.Entity
	Shared   []string     // the names of the shared entities
	Sealer   *seal.Sealer // nil unless the topics are sealed

	definitions config.Definitions
	retired     map[string]string

	byName  map[string]*Entity
	byID    map[int32]*Entity
	grants  map[config.Secret]config.Grant
	granted map[wire.Scope]bool // the scopes of the grants that have topics
	local   map[wire.Scope]bool // the scopes of the site's own subscribers

	history shapeHistory
}

// Entity is an entity with the number under which the store keeps it.
type Entity struct {
	source.Entity
	ID int32

	otherKeys map[string]wire.Schema // by id, its earlier shapes that had other key columns
}

// Catalog returns the definitions as of a head, or later ones.
func (h *Hub) Catalog(ctx context.Context, head store.Head) (*Catalog, error) {
	if c := h.catalog.Load(); c != nil && c.Revision == head.Revision {
		return c, nil
	}
	rev, err := h.site.Revisions().Latest(ctx)
	if err != nil {
		return nil, err
	}
	ids, err := h.site.Entities().IDs(ctx)
	if err != nil {
		return nil, err
	}
	shapes, err := h.site.Entities().Schemas(ctx)
	if err != nil {
		return nil, err
	}
	c := &Catalog{
		Hub: *rev.Hub, Revision: rev.Number, Entities: rev.Entities, definitions: rev.Definitions, retired: rev.Retired,
		byName: map[string]*Entity{}, byID: map[int32]*Entity{},
		grants: map[config.Secret]config.Grant{}, granted: map[wire.Scope]bool{}, local: map[wire.Scope]bool{"": true},
	}
	for _, e := range rev.Entities {
		entity := &Entity{Entity: e, ID: ids[e.Name], otherKeys: shapesWithOtherKeys(e.Schema, shapes)}
		c.byName[e.Name] = entity
		c.byID[entity.ID] = entity
		if e.Shared {
			c.Shared = append(c.Shared, e.Name)
		}
	}
	c.history = c.newShapeHistory(shapes)
	for _, g := range rev.Hub.Grants {
		c.grants[g.Token] = g
		if !g.PullOnly() {
			c.granted[g.Scope] = true
		}
	}
	for _, s := range rev.Subscribers {
		c.local[s.Scope] = true
	}
	if c.Sealed != nil {
		c.Sealer = seal.NewSealer([]byte(c.Sealed.Secret), c.keyHolders())
	}
	h.catalog.Store(c)
	return c, nil
}

// keyHolders returns a hash of the grants that get keys, so that the keys change whenever those grants do,
// or what is shared with them.
func (c *Catalog) keyHolders() []byte {
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%q", c.Name)
	for _, g := range c.Grants {
		if !g.PullOnly() {
			_, _ = fmt.Fprintf(sum, " %q %q %q", string(g.Token), g.Scope, g.Entities)
		}
	}
	for _, period := range c.SharingPeriods(c.Shared) {
		_, _ = fmt.Fprintf(sum, " %q", period)
	}
	return sum.Sum(nil)
}

// SharedAmong returns those of some entities that are shared.
func (c *Catalog) SharedAmong(entities []string) []string {
	return slices.DeleteFunc(slices.Clone(c.Shared), func(name string) bool { return !slices.Contains(entities, name) })
}

// SharingPeriods describes which of some entities are shared, and since when. The result changes whenever sharing
// is turned on or off for one of them, even if it is then turned back on.
func (c *Catalog) SharingPeriods(entities []string) (periods []string) {
	for _, name := range c.SharedAmong(entities) {
		periods = append(periods, fmt.Sprintf("%s shared since %d", name, c.byName[name].SharedSince))
	}
	slices.Sort(periods)
	return periods
}

// Current returns the head and its definitions.
func (h *Hub) Current(ctx context.Context) (store.Head, *Catalog, error) {
	head, err := h.Head(ctx)
	if err != nil {
		return head, nil, err
	}
	c, err := h.Catalog(ctx, head)
	return head, c, err
}

// Entity returns an entity by its name.
func (c *Catalog) Entity(name string) (*Entity, error) {
	if e := c.byName[name]; e != nil {
		return e, nil
	}
	return nil, fmt.Errorf("entity %q %w in hub %s; use a name from its hub.entities", name, wire.ErrNotFound, c.Name)
}

// Grant returns the grant that a token belongs to.
func (c *Catalog) Grant(token config.Secret) (config.Grant, bool) {
	g, ok := c.grants[token.Hash()]
	return g, ok
}

// Topics names the hub's topics.
func (c *Catalog) Topics() wire.Topics {
	return wire.Topics{Prefix: c.TopicPrefix, Hub: c.Name, Sealed: c.Sealed != nil}
}

// followed reports whether any consumer may follow exactly this scope, and so needs its markers.
func (c *Catalog) followed(scope wire.Scope) bool {
	return c.local[scope] || slices.ContainsFunc(scope.Prefixes(), func(p wire.Scope) bool { return c.granted[p] })
}
