package client

import (
	"context"
	"errors"

	"github.com/tidings/tidings/client/wire"
)

// Audit has the hub compare a view's entities with its source, and waits for that however long it takes.
func (f HTTPFeed) Audit(ctx context.Context, q wire.AuditQuery) (wire.Audit, error) {
	path := "/v1/audit"
	if q.Latest {
		path += "/latest"
	}
	query := wire.Query{View: q.View, Wait: 2 * longPoll}
	for {
		audit, err := get[wire.Audit](ctx, f, path, query)
		if errors.Is(err, errNoRoute) {
			_, err = f.Hub(ctx) // a wrong URL has no routes either
			return wire.Audit{Reason: "the hub's version cannot audit its source; upgrade the hub"}, err
		}
		if err != nil || audit.Running.IsZero() {
			return audit, err
		}
		query.Since = audit.Running
	}
}
