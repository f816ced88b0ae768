package source

import (
	"context"

	"github.com/tidings/tidings/client/wire"
)

// Copy is a source that stores what another hub has published: a relay.
type Copy interface {
	// Entities returns the entities that the copy can serve. They replace the list in a config.
	Entities(ctx context.Context) ([]Entity, error)

	// Offered is like Entities, but leaves out an entity that the config names and the other hub no longer offers.
	Offered(ctx context.Context) ([]Entity, error)

	// Pull copies the other hub's next changes, waiting a while if there are none. The hub calls it in a loop.
	Pull(ctx context.Context) error

	// CatchUp returns once the copy has all that was committed to these entities before the call.
	CatchUp(ctx context.Context, entities []string) error

	// Upstream returns the state of the other hub, for the part of a scope that the copy follows.
	Upstream(ctx context.Context, scope wire.Scope) (wire.State, error)

	// AuditUpstream asks the other hub for an audit.
	AuditUpstream(ctx context.Context, q wire.AuditQuery) (wire.Audit, error)
}
