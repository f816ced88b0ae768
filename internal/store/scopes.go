package store

import (
	"context"

	"github.com/tidings/tidings/client/wire"
)

// Scopes returns every scope in which the hub has published something, and those above them.
func (s Records) Scopes(ctx context.Context) ([]wire.Scope, error) {
	rows, err := list[struct{ Scope string }](ctx, s.pool, `SELECT scope FROM tidings_store.tip WHERE hub = `+siteHub, s.Name)
	scopes := make([]wire.Scope, len(rows))
	for i, row := range rows {
		scopes[i] = loaded(row.Scope)
	}
	return scopes, s.failed(err)
}
