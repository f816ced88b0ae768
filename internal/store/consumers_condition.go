package store

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
)

// SaveCondition replaces what a consumer has said of itself. A new consumer counts as loading until it reports a position,
// and is left out if its grant already has limit others.
func (h Consumers) SaveCondition(ctx context.Context, grant string, c wire.Condition, limit int) error {
	body, err := json.Marshal(c)
	if err != nil {
		return err
	}
	_, err = h.pool.Exec(ctx, `
		INSERT INTO tidings_store.position (hub, grant_name, consumer, scope, epoch, batch, loading, parked, seen_at, condition, told_at)
		SELECT `+siteHub+`, $2, $3, $4, '', 0, true, $5, 'epoch', $6, now()
		WHERE (SELECT count(*) FROM tidings_store.position WHERE hub = `+siteHub+` AND grant_name = $2 AND consumer <> $3) < $7
		ON CONFLICT (hub, grant_name, consumer) DO UPDATE SET parked = $5, condition = $6, told_at = now()`,
		h.site, grant, c.Consumer, encodeScope(c.Scope), c.Parked, string(body), limit)
	return h.wrap(err)
}
