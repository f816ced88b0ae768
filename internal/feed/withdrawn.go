package feed

import (
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub"
)

// withdrawn has, by entity, the columns that it once published and no longer does. The log still holds
// their values, and no grant's "hide" can name them, so every grant is denied them.
type withdrawn map[string][]string

// withdrawnFrom leaves out the columns of earlier keys, which every entry shows.
func withdrawnFrom(catalog *hub.Catalog, shapes []wire.Schema) withdrawn {
	columns := withdrawn{}
	for _, shape := range shapes {
		e, err := catalog.Entity(shape.Entity)
		if err != nil || shape.Events {
			continue
		}
		for _, c := range shape.Columns {
			if e.Schema.Index(c.Name) < 0 && !slices.Contains(shape.Key, c.Name) && !slices.Contains(columns[e.Name], c.Name) {
				columns[e.Name] = append(columns[e.Name], c.Name)
			}
		}
	}
	return columns
}

// hidden returns the columns that the feed leaves out of one shape of an entity.
func (f Feed) hidden(entity, schema string) []string {
	if e, err := f.now.catalog.Entity(entity); f.token == "" || err == nil && e.Schema.ID == schema {
		return f.grant.Hide[entity]
	}
	return slices.Concat(f.grant.Hide[entity], f.now.withdrawn[entity])
}

// showsAll reports whether hidden is empty for every shape.
func (f Feed) showsAll() bool {
	return f.token == "" || len(f.grant.Hide) == 0 && len(f.now.withdrawn) == 0
}
