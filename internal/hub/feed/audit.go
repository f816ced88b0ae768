package feed

import (
	"context"

	"github.com/tidings/tidings/client/wire"
)

// Audit says that the hub's records have not been compared with the source.
func (f Feed) Audit(context.Context, wire.AuditQuery) (wire.Audit, error) {
	return wire.Audit{Reason: "the hub has not audited its source"}, nil
}
