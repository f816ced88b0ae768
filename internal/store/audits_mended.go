package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// CountMended counts the records of an entity that the batch mends, by the scopes of their entries as JoinScopes gives them.
func (t *BatchTx) CountMended(ctx context.Context, entity int32, byScopes map[string]int64) error {
	if len(byScopes) == 0 {
		return nil
	}
	var b pgx.Batch
	var total int64
	for scopes, records := range byScopes {
		b.Queue(`INSERT INTO tidings_store.mended (entity, scopes, records) VALUES ($1, $2, $3)`, entity, scopes, records)
		total += records
	}
	b.Queue(`UPDATE tidings_store.entity_audit SET mended_total = mended_total + $2 WHERE entity = $1`, entity, total)
	return t.tx.SendBatch(ctx, &b).Close()
}

// Mended counts a view's records that audits have mended since a time. Of shared entities, those above its scope count too.
func (h Audits) Mended(ctx context.Context, view wire.View, shared []string, since time.Time) (int64, error) {
	var records int64
	err := h.pool.QueryRow(ctx, `
		SELECT coalesce(sum(m.records), 0) FROM tidings_store.mended m JOIN tidings_store.entity e ON e.id = m.entity
		WHERE e.hub = `+siteHub+` AND e.name = ANY ($2) AND m.mended_at >= $3 AND ($4 = '' OR EXISTS (
			SELECT FROM unnest(CASE m.scopes WHEN '' THEN '{""}' ELSE string_to_array(m.scopes, $6) END) s (scope)
			WHERE starts_with(scope || '/', $4) OR e.name = ANY ($5) AND (scope = '' OR starts_with($4, scope || '/'))))`,
		h.site, view.Entities, since, encodeScope(view.Scope), shared, scopeSeparator).Scan(&records)
	return records, h.wrap(err)
}

// queueResynced takes the resyncs that a batch finishes as proofs, as of when they were asked for.
func queueResynced(b *pgx.Batch, ids []int64) {
	if len(ids) == 0 {
		return
	}
	b.Queue(`
		INSERT INTO tidings_store.entity_audit AS a (entity, audited_at)
		SELECT entity, asked_at FROM tidings_store.pending WHERE id = ANY ($1) AND asked_at IS NOT NULL ORDER BY entity
		ON CONFLICT (entity) DO UPDATE SET audited_at = greatest(a.audited_at, excluded.audited_at)`, ids)
}
