package source

import "context"

// Copy is a source that holds what another hub has published.
type Copy interface {
	// Entities returns all that it can serve, in place of a config's list.
	Entities(ctx context.Context) ([]Entity, error)

	// Pull takes the copy one step further, waiting a while for something to take. The hub calls it
	// over and over.
	Pull(ctx context.Context) error

	// CatchUp returns once the copy holds all that was committed to these entities before the call.
	CatchUp(ctx context.Context, entities []string) error
}
