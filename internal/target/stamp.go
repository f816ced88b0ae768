package target

import (
	"context"
	"slices"
)

// Stamper is an optional ability of a Target whose catalog shows that a table has changed.
type Stamper interface {
	// Stamps returns the stamps of those of the tables that exist, under the names given. It is cheap enough to be
	// called every few seconds for hundreds of tables, and reads no rows.
	Stamps(ctx context.Context, tables []string) (map[string]Stamp, error)
}

// Pinger is an optional ability of a Target whose checkpoint can be read while the target itself is down.
type Pinger interface {
	// Ping returns an error if the target is certainly down. It sends nothing that could be taken for a write.
	Ping(ctx context.Context) error
}

// Stamp is what a catalog tells of a table. Writing rows does not change it.
type Stamp struct {
	// Storage identifies each place that holds the table's rows. There is at least one.
	Storage []string `json:"storage"`

	// Shape changes with the table's definition, unless Changes does.
	Shape string `json:"shape,omitzero"`

	// Changes counts the changes of the catalog, for an engine that gives a new table the storage of a dropped one.
	Changes int `json:"changes,omitzero"`
}

// Replaces reports whether the rows that a table had under an earlier stamp may be gone.
// Two changes of the catalog may have dropped it and made it again.
func (s Stamp) Replaces(earlier Stamp) bool {
	if s.Changes >= earlier.Changes+2 {
		return true
	}
	return slices.ContainsFunc(earlier.Storage, func(place string) bool { return !slices.Contains(s.Storage, place) })
}
