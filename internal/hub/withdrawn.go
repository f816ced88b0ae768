package hub

import (
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub/pack"
	"github.com/tidings/tidings/internal/store"
)

// shapeHistory is every shape that the hub's entities have or had.
type shapeHistory struct {
	byID     map[string]wire.Schema
	byEntity map[string][]wire.Schema

	// withdrawn has, by entity, the identities of the columns that it has stopped publishing. The log still holds their values.
	withdrawn map[string][]string
}

func (c *Catalog) newShapeHistory(shapes []wire.Schema) shapeHistory {
	h := shapeHistory{byID: map[string]wire.Schema{}, byEntity: map[string][]wire.Schema{}, withdrawn: map[string][]string{}}
	for _, shape := range shapes {
		h.byID[shape.ID] = shape
		h.byEntity[shape.Entity] = append(h.byEntity[shape.Entity], shape)
		e := c.byName[shape.Entity]
		if e == nil || shape.Events {
			continue
		}
		for _, column := range shape.Missing(e.Schema) {
			if !slices.Contains(h.withdrawn[e.Name], column.Identity()) {
				h.withdrawn[e.Name] = append(h.withdrawn[e.Name], column.Identity())
			}
		}
	}
	return h
}

// HasWithdrawn reports whether any entity has stopped publishing a column.
func (c *Catalog) HasWithdrawn() bool { return len(c.history.withdrawn) > 0 }

// HiddenBy returns the identities of the columns that a grant hides: those that have or ever had a name in its list.
func (c *Catalog) HiddenBy(g config.Grant, entity string) (identities []string) {
	for _, name := range g.Hide[entity] {
		for _, shape := range c.history.byEntity[entity] {
			if i := shape.Index(name); i >= 0 {
				identities = append(identities, shape.Columns[i].Identity())
			}
		}
	}
	slices.Sort(identities)
	return slices.Compact(identities)
}

// Omitted returns the names of the columns that a grant must not get in one shape of an entity, because they are hidden
// or withdrawn. The empty id stands for any shape whose columns are identified by their names.
func (c *Catalog) Omitted(g config.Grant, entity, schema string) (names []string, err error) {
	identities := slices.Concat(c.HiddenBy(g, entity), c.history.withdrawn[entity])
	if schema == "" || len(identities) == 0 {
		return identities, nil
	}
	shape, known := c.history.byID[schema]
	if !known && len(g.Hide[entity]) > 0 { // it is newer than the catalog, and may have renamed a hidden column
		return nil, fmt.Errorf("entity %s has just changed its shape; ask again", entity)
	}
	if shape.Events {
		return nil, nil
	}
	for _, column := range shape.Columns {
		if slices.Contains(identities, column.Identity()) && !slices.Contains(shape.Key, column.Name) {
			names = append(names, column.Name)
		}
	}
	return names, nil
}

// stillPublished returns logged messages as today's definitions allow them to go out: without the
// withdrawn columns, and without the entities that have been removed.
func (c *Catalog) stillPublished(logged []store.Message) ([]store.Message, error) {
	withdrawn := func(entity, schema string) ([]string, error) { return c.Omitted(config.Grant{}, entity, schema) }
	allowed := make([]store.Message, 0, len(logged))
	for _, m := range logged {
		if c.byName[m.Entity] == nil {
			continue
		}
		if len(c.history.withdrawn[m.Entity]) > 0 {
			body, err := pack.HideInMessage(m.Body, withdrawn)
			if err != nil {
				return nil, err
			}
			m.Body = body
		}
		allowed = append(allowed, m)
	}
	return allowed, nil
}
