package admin

import (
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// keepRecordShapes lets the entities keep their published records where a new shape changes none of them.
func keepRecordShapes(entities, applied []source.Entity) {
	before := index(applied, func(e source.Entity) string { return e.Name })
	for i, e := range entities {
		entities[i].KeptShape = ""
		old, existed := before[e.Name]
		if existed && old.RecordShape() != e.Schema.ID && source.KeepsRecords(old.Schema, e.Schema) {
			entities[i].KeptShape = old.RecordShape()
		}
	}
}

// recordsMayDiffer reports whether an entity's new definition or shape can give other records than its old one.
func recordsMayDiffer(old, e source.Entity) bool {
	sameRows := old.Events == e.Events && old.Table == e.Table && old.Query == e.Query && old.Computed == e.Computed &&
		config.Same(old.Watch, e.Watch)
	sameEntries := old.Code == e.Code && old.RVersion == e.RVersion && slices.Equal(old.Critical, e.Critical) &&
		slices.Equal(old.Scope, e.Scope) && slices.Equal(old.Padded, e.Padded)
	return !sameRows || !sameEntries || !source.KeepsRecords(old.Schema, e.Schema) || !source.KeepsValues(old.Selected, e.Selected)
}
