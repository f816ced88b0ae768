package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Expire ends the retention of the log before one time, and of the tombstones and events before another. It stops
// at the first batch that is not marked notified. No cursor is served from expired data; the Prune methods delete it.
func (h Log) Expire(ctx context.Context, logBefore, removalsBefore time.Time) error {
	const lastBefore = `least(h.head,
		(SELECT min(number) - 1 FROM tidings_store.batch WHERE hub = h.id AND notified_at IS NULL),
		(SELECT number - 1 FROM tidings_store.batch WHERE hub = h.id AND logged_at >= `
	_, err := h.pool.Exec(ctx, `
		UPDATE tidings_store.hub h SET
			log_from = greatest(log_from, `+lastBefore+`$2 ORDER BY logged_at LIMIT 1))),
			horizon  = greatest(horizon, `+lastBefore+`$3 ORDER BY logged_at LIMIT 1))),
			kept_from = greatest(kept_from, `+lastBefore+`$3 ORDER BY logged_at LIMIT 1)))
		WHERE site = $1`, h.site, logBefore, removalsBefore)
	return h.wrap(err)
}

// Prune deletes up to limit each of the expired messages, bodies, batches and early events, and counts them.
func (h Log) Prune(ctx context.Context, limit int) (deleted int, err error) {
	var b pgx.Batch
	for _, sql := range []string{
		`DELETE FROM tidings_store.message WHERE ctid = ANY (ARRAY(
			SELECT m.ctid FROM tidings_store.hub h JOIN tidings_store.message m ON m.hub = h.id AND m.batch <= h.log_from
			WHERE h.site = $1 LIMIT $2))`,
		`DELETE FROM tidings_store.large WHERE ref = ANY (ARRAY(
			SELECT l.ref FROM tidings_store.hub h CROSS JOIN (` + allEntityIDs + `) e
			JOIN tidings_store.large l ON l.entity = e.id AND l.version <= h.log_from
			WHERE h.site = $1 AND NOT EXISTS (SELECT FROM tidings_store.record WHERE entity = l.entity AND key = l.key AND ref = l.ref)
			LIMIT $2))`,
		`DELETE FROM tidings_store.batch WHERE ctid = ANY (ARRAY(
			SELECT b.ctid FROM tidings_store.hub h JOIN tidings_store.batch b ON b.hub = h.id AND b.number < h.kept_from
			WHERE h.site = $1 LIMIT $2))`,
		`DELETE FROM tidings_store.early WHERE id = ANY (ARRAY(
			SELECT e.id FROM tidings_store.hub h JOIN tidings_store.early e ON e.hub = h.id AND e.since <= h.kept_from
			WHERE h.site = $1 LIMIT $2))`,
	} {
		b.Queue(sql, h.site, limit).Exec(func(tag pgconn.CommandTag) error {
			deleted += int(tag.RowsAffected())
			return nil
		})
	}
	err = h.pool.SendBatch(ctx, &b).Close()
	return deleted, h.wrap(err)
}
