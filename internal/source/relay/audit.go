package relay

import (
	"cmp"
	"context"

	"github.com/tidings/tidings/client/wire"
)

// AuditUpstream asks the followed hub for an audit of the part of a view that the relay follows.
func (r *Relay) AuditUpstream(ctx context.Context, q wire.AuditQuery) (wire.Audit, error) {
	hub, err := r.followed(ctx) // hubs in a loop would ask each other for ever
	if err != nil {
		return wire.Audit{}, err
	}
	followed := cmp.Or(r.follow.Scope, hub.Scope)
	if followed.Contains(q.Scope) {
		return r.upstream.Audit(ctx, q)
	}
	asked := q.Scope
	q.Scope = followed
	audit, err := r.upstream.Audit(ctx, q)
	if !asked.Contains(followed) {
		audit.Mended = 0 // they are another scope's records
	}
	return audit, err
}
