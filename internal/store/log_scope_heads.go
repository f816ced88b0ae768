package store

import (
	"context"
	"maps"
	"slices"

	"github.com/tidings/tidings/client/wire"
)

// scopeHeadRows is the rows of "tip" of the hub $1 and the keys $2. While an old transaction is open, each key has a
// dead row for each batch since. The live one has the highest batch, so this order finds it without passing the others.
const scopeHeadRows = `unnest($2::text[]) k (scope) CROSS JOIN LATERAL (
	SELECT batch, batch_id, ctid AS address FROM tidings_store.tip WHERE hub = $1 AND scope = k.scope ORDER BY batch DESC LIMIT 1) t`

// ScopeHeads returns the id of the last batch that touched each of some scopes, or "" if none has.
func (t *BatchTx) ScopeHeads(ctx context.Context, scopes []wire.Scope) (map[wire.Scope]string, error) {
	latest := map[string]BatchRef{} // by the row's key
	for _, scope := range scopes {
		for _, key := range headRows(scope) {
			latest[key] = BatchRef{}
		}
	}
	rows, err := queryAll[struct {
		Key   string
		Batch int64
		ID    string
	}](ctx, t.tx, `SELECT scope, batch, batch_id FROM `+scopeHeadRows, t.Head.Hub, slices.Collect(maps.Keys(latest)))
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		latest[row.Key] = BatchRef{Batch: row.Batch, ID: row.ID}
	}
	heads := make(map[wire.Scope]string, len(scopes))
	for _, scope := range scopes {
		var head BatchRef
		for _, key := range headRows(scope) {
			if latest[key].Batch > head.Batch {
				head = latest[key]
			}
		}
		heads[scope] = head.ID
	}
	return heads, nil
}

// SetScopeHeads makes this batch the head of some scopes, and of every scope below those in which it has shared messages.
func (t *BatchTx) SetScopeHeads(ctx context.Context, batchID string, scopes, shared []wire.Scope) error {
	keys := column(scopes, encodeScope)
	for _, scope := range shared {
		keys = append(keys, sharedHeadPrefix+encodeScope(scope))
	}
	_, err := t.tx.Exec(ctx, `
		WITH replaced AS (DELETE FROM tidings_store.tip WHERE ctid = ANY (ARRAY(SELECT address FROM `+scopeHeadRows+`)))
		INSERT INTO tidings_store.tip SELECT $1, unnest($2::text[]), $3, $4`, t.Head.Hub, keys, t.Head.Batch+1, batchID)
	return err
}

// ConsumerScopes returns the scopes that running consumers have reported to follow.
func (t *BatchTx) ConsumerScopes(ctx context.Context) ([]wire.Scope, error) {
	rows, err := queryAll[struct{ Scope string }](ctx, t.tx,
		`SELECT DISTINCT scope FROM tidings_store.position WHERE hub = $1 AND seen_at > now() - $2::interval`, t.Head.Hub, SilentAfter)
	return column(rows, func(row struct{ Scope string }) wire.Scope { return decodeScope(row.Scope) }), err
}
