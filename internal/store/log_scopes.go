package store

import (
	"context"

	"github.com/tidings/tidings/client/wire"
)

// Scopes returns some scopes at or below one in which the hub has logged records or holds events, the widest first.
func (h Log) Scopes(ctx context.Context, within wire.Scope, limit int) ([]wire.Scope, error) {
	rows, err := queryAll[struct{ Scope string }](ctx, h.pool, `
		SELECT scope FROM (
			SELECT ltrim(scope, $5) AS scope FROM tidings_store.tip WHERE hub = `+siteHub+`
			UNION SELECT scope FROM tidings_store.held WHERE hub = `+siteHub+`) s
		WHERE scope >= $2 AND scope < $3 ORDER BY length(scope), scope LIMIT $4`,
		h.site, encodeScope(within), scopeEnd(within), limit, sharedHeadPrefix)
	return column(rows, func(row struct{ Scope string }) wire.Scope { return decodeScope(row.Scope) }), h.wrap(err)
}
