package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Expire gives up the log before one time and the tombstones and events before another, as far as their
// batches are notified. From then on no cursor is served from them; the Prune methods free the space.
func (s Log) Expire(ctx context.Context, logBefore, removalsBefore time.Time) error {
	const lastBefore = `least(h.head,
		(SELECT min(number) - 1 FROM tidings_store.batch WHERE hub = h.id AND notified_at IS NULL),
		(SELECT number - 1 FROM tidings_store.batch WHERE hub = h.id AND logged_at >= `
	_, err := s.pool.Exec(ctx, `
		UPDATE tidings_store.hub h SET
			log_from = greatest(log_from, `+lastBefore+`$2 ORDER BY logged_at LIMIT 1))),
			horizon  = greatest(horizon, `+lastBefore+`$3 ORDER BY logged_at LIMIT 1))),
			kept_from = greatest(kept_from, `+lastBefore+`$3 ORDER BY logged_at LIMIT 1)))
		WHERE site = $1`, s.Name, logBefore, removalsBefore)
	return s.failed(err)
}

// Prune deletes up to limit each of the expired messages, bodies, batches and early events, and counts them.
func (s Log) Prune(ctx context.Context, limit int) (deleted int, err error) {
	var b pgx.Batch
	for _, sql := range []string{
		`DELETE FROM tidings_store.message WHERE ctid = ANY (ARRAY(
			SELECT m.ctid FROM tidings_store.hub h JOIN tidings_store.message m ON m.hub = h.id AND m.batch <= h.log_from
			WHERE h.site = $1 LIMIT $2))`,
		`DELETE FROM tidings_store.large WHERE ref = ANY (ARRAY(
			SELECT l.ref FROM tidings_store.hub h JOIN tidings_store.entity e ON e.hub = h.id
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
		b.Queue(sql, s.Name, limit).Exec(func(tag pgconn.CommandTag) error {
			deleted += int(tag.RowsAffected())
			return nil
		})
	}
	err = s.pool.SendBatch(ctx, &b).Close()
	return deleted, s.failed(err)
}

// PruneTombstones looks at up to limit rows of an entity after a key and deletes the expired
// tombstones and events among them. It returns the key to go on from, which is empty at the end.
func (s Records) PruneTombstones(ctx context.Context, entity int32, after string, limit int) (next string, deleted int, err error) {
	err = pgx.BeginTxFunc(ctx, s.pool, writing, func(tx pgx.Tx) error {
		var horizon, keptFrom int64
		err := tx.QueryRow(ctx, `SELECT horizon, kept_from FROM tidings_store.hub WHERE site = $1 FOR NO KEY UPDATE`, s.Name).
			Scan(&horizon, &keptFrom)
		if err != nil {
			return err
		}
		return tx.QueryRow(ctx, `
			WITH page AS (
				SELECT max(key) AS last FROM (SELECT key FROM tidings_store.record WHERE entity = $1 AND key > $2 ORDER BY key LIMIT $3) r
			), gone AS (
				DELETE FROM tidings_store.record
				WHERE entity = $1 AND key > $2 AND key <= (TABLE page) AND digest IS NULL
					AND (version <= CASE WHEN turn IS NULL THEN $4::int8 ELSE $5::int8 END OR expires < now()) RETURNING 1
			)
			SELECT coalesce(last, ''), (SELECT count(*) FROM gone) FROM page`, entity, after, limit, horizon, keptFrom).Scan(&next, &deleted)
	})
	return next, deleted, s.failed(err)
}
