package source

import "context"

// Maintainer is a source whose capture needs upkeep as its tables change.
type Maintainer interface {
	// Maintain does what cannot wait for an apply, such as capturing a new partition. It soon gives up on a locked table.
	// Whatever it fails to do shows as a Fault in the entity's Stamp.
	Maintain(ctx context.Context, entities []Entity) error
}
