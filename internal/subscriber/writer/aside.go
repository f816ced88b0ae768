package writer

import (
	"maps"
	"slices"
	"time"
)

// Trouble is why an entity cannot be written to its target.
type Trouble struct {
	Entity string
	Reason string
	Since  time.Time
}

// Aside is the progress of an entity that does not follow the subscriber's cursor: it is stalled, or catching up.
type Aside struct {
	Cursor string    `json:"cursor"`
	Batch  int64     `json:"batch"`
	Reason string    `json:"reason,omitzero"` // why it is stalled; empty while it catches up
	Since  time.Time `json:"since"`
}

// Stalled returns the entities that are set aside because the target cannot take them, by name.
func (s State) Stalled() (troubles []Trouble) {
	for _, entity := range slices.Sorted(maps.Keys(s.Aside)) {
		if a := s.Aside[entity]; a.Reason != "" {
			troubles = append(troubles, Trouble{Entity: entity, Reason: a.Reason, Since: a.Since})
		}
	}
	return troubles
}

// CatchingUp returns the entities that are set aside and no longer stalled, by name.
func (s State) CatchingUp() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Aside)), func(entity string) bool { return s.Aside[entity].Reason != "" })
}

// BatchOf returns the batch up to which the target has an entity.
func (s State) BatchOf(entity string) int64 {
	if a, aside := s.Aside[entity]; aside {
		return a.Batch
	}
	return s.Batch
}
