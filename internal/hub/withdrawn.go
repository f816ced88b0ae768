package hub

import (
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub/pack"
	"github.com/tidings/tidings/internal/store"
)

// withdrawnColumns returns, by entity, the columns that earlier shapes have and today's lacks.
// It leaves out the columns of earlier keys, which every entry shows.
func (c *Catalog) withdrawnColumns(shapes []wire.Schema) map[string][]string {
	withdrawn := map[string][]string{}
	for _, shape := range shapes {
		e := c.byName[shape.Entity]
		if e == nil || shape.Events {
			continue
		}
		for _, column := range shape.Columns {
			gone := e.Schema.Index(column.Name) < 0 && !slices.Contains(shape.Key, column.Name)
			if gone && !slices.Contains(withdrawn[e.Name], column.Name) {
				withdrawn[e.Name] = append(withdrawn[e.Name], column.Name)
			}
		}
	}
	return withdrawn
}

// Withdrawn returns the columns that must be left out of one shape of an entity, because the entity has
// stopped publishing them. The log still holds their values.
func (c *Catalog) Withdrawn(entity, schema string) []string {
	if e := c.byName[entity]; e != nil && e.Schema.ID == schema {
		return nil
	}
	return c.withdrawn[entity]
}

// HasWithdrawn reports whether any entity has stopped publishing a column.
func (c *Catalog) HasWithdrawn() bool { return len(c.withdrawn) > 0 }

// stillPublished returns logged messages as today's definitions allow them to go out: without the
// withdrawn columns, and without the entities that have been removed.
func (c *Catalog) stillPublished(logged []store.Message) ([]store.Message, error) {
	allowed := make([]store.Message, 0, len(logged))
	for _, m := range logged {
		if c.byName[m.Entity] == nil {
			continue
		}
		if len(c.withdrawn[m.Entity]) > 0 {
			body, err := pack.HideInMessage(m.Body, c.Withdrawn)
			if err != nil {
				return nil, err
			}
			m.Body = body
		}
		allowed = append(allowed, m)
	}
	return allowed, nil
}
