package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// Audits are the comparisons of the hub's records with its source. All their times are by the store's clock.
type Audits struct{ handle }

// Audits returns the handle for the site's audits.
func (s Site) Audits() Audits { return Audits{handle: s.handle()} }

// auditedEntities selects the ids of the entities named in $2.
const auditedEntities = `(SELECT id FROM tidings_store.entity WHERE hub = ` + siteHub + ` AND name = ANY ($2))`

// Now returns the store's time.
func (h Audits) Now(ctx context.Context) (time.Time, error) {
	var now time.Time
	err := h.pool.QueryRow(ctx, `SELECT now()`).Scan(&now)
	return now.UTC(), h.wrap(err)
}

// Schedule makes a paced pass over these entities due. It follows any pass that is under way.
func (h Audits) Schedule(ctx context.Context, entities []string) error {
	_, err := h.pool.Exec(ctx, `
		INSERT INTO tidings_store.entity_audit (entity, scheduled_at) SELECT id, now() FROM `+auditedEntities+` e ORDER BY id
		ON CONFLICT (entity) DO UPDATE SET scheduled_at = now()`, h.site, entities)
	return h.wrap(err)
}

// AuditQuota limits the passes that a grant may start. The zero value sets no limit.
type AuditQuota struct {
	Grant  string
	Passes int
	Period time.Duration
}

// Ask makes sure of an unpaced pass over these entities that begins at or after a time. If that takes a pass which nobody
// has asked for yet and the quota is spent, it does nothing and returns when the quota allows the next.
func (h Audits) Ask(ctx context.Context, entities []string, since time.Time, quota AuditQuota) (refusedUntil time.Time, err error) {
	err = pgx.BeginTxFunc(ctx, h.pool, writeTx, func(tx pgx.Tx) error {
		// Askers take turns, so that only the first of several is charged for their pass.
		_, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended('tidings audit ' || $1::text, 0))`, h.site)
		if err != nil {
			return err
		}
		var needsPass bool
		err = tx.QueryRow(ctx, `
			SELECT EXISTS (SELECT FROM `+auditedEntities+` e WHERE NOT EXISTS (
				SELECT FROM tidings_store.entity_audit WHERE entity = e.id
					AND (greatest(audited_at, asked_at) >= $3 OR asked_at > greatest(audited_at, started_at)
						OR asked_at > audited_at AND started_at >= $3)))`, h.site, entities, since).Scan(&needsPass)
		if err != nil {
			return err
		}
		if needsPass && quota.Passes > 0 {
			refusedUntil, err = h.charge(ctx, tx, quota)
			if err != nil || !refusedUntil.IsZero() {
				return err
			}
		}
		// A paced pass that began too early starts again. One that somebody waits for is finished first.
		_, err = tx.Exec(ctx, `
			INSERT INTO tidings_store.entity_audit AS a (entity, asked_at) SELECT id, $3 FROM `+auditedEntities+` e ORDER BY id
			ON CONFLICT (entity) DO UPDATE
			SET asked_at = $3, started_at = CASE WHEN a.asked_at > a.audited_at OR a.started_at >= $3 THEN a.started_at END
			WHERE greatest(a.audited_at, a.asked_at) < $3`, h.site, entities, since)
		return err
	})
	return refusedUntil, h.wrap(err)
}

// charge counts a pass against a quota, or returns when the quota allows the next.
func (h Audits) charge(ctx context.Context, tx pgx.Tx, quota AuditQuota) (refusedUntil time.Time, err error) {
	var next *time.Time
	err = tx.QueryRow(ctx, `
		WITH expired AS (
			DELETE FROM tidings_store.audit_request WHERE hub = `+siteHub+` AND asked_at <= now() - $4::interval
		), recent AS (
			SELECT count(*) >= $3 AS spent, min(asked_at) AS first FROM tidings_store.audit_request
			WHERE hub = `+siteHub+` AND grant_name = $2 AND asked_at > now() - $4::interval
		), charged AS (
			INSERT INTO tidings_store.audit_request (hub, grant_name) SELECT `+siteHub+`, $2 FROM recent WHERE NOT spent
		)
		SELECT CASE WHEN spent THEN first + $4::interval END FROM recent`, h.site, quota.Grant, quota.Passes, quota.Period).Scan(&next)
	return timeOrZero(next), err
}

// AuditPage is the claim on the next page of a pass over one entity.
type AuditPage struct {
	Entity    int32
	StartedAt time.Time // of the pass
	Number    int64
	Progress  []byte // empty at the start; only the hub reads it
	Paced     bool   // nobody waits for it
}

// Claim takes the next page that is due, and keeps others from it for the length of a lease. With names, it takes only
// pages of those entities that somebody waits for. An entity has no page due while it is paused, stalled or loading,
// or while the suspects of its last page wait for their batch.
func (h Audits) Claim(ctx context.Context, names []string, lease time.Duration) (page AuditPage, found bool, err error) {
	page, err = queryOne[AuditPage](ctx, h.pool, `
		UPDATE tidings_store.entity_audit SET leased_until = now() + $3::interval, started_at = coalesce(started_at, now()),
			progress = CASE WHEN started_at IS NULL THEN '' ELSE progress END
		WHERE entity = (
			SELECT a.entity FROM tidings_store.entity_audit a JOIN tidings_store.entity e ON e.id = a.entity
			WHERE e.hub = `+siteHub+` AND (a.started_at IS NOT NULL OR greatest(a.scheduled_at, a.asked_at) > a.audited_at)
				AND a.leased_until <= now() AND NOT e.paused AND e.broken = '' AND ($2::text[] IS NULL OR e.name = ANY ($2))
				AND NOT EXISTS (SELECT FROM tidings_store.pending p WHERE p.entity = e.id AND (p.resync OR p.since <= a.suspects_batch))
				AND (a.asked_at > a.audited_at OR $2 IS NULL AND NOT EXISTS (
					SELECT FROM tidings_store.entity_audit b JOIN tidings_store.entity f ON f.id = b.entity
					WHERE f.hub = `+siteHub+` AND greatest(b.leased_until, b.rest_until) > now()))
			ORDER BY a.asked_at > a.audited_at DESC, a.rest_until, a.entity LIMIT 1 FOR UPDATE OF a SKIP LOCKED)
		RETURNING entity, started_at, page, progress, asked_at <= audited_at`, h.site, names, lease)
	if errors.Is(err, wire.ErrNotFound) {
		return page, false, nil
	}
	return page, err == nil, h.wrap(err)
}

// AuditResult is what came of a page.
type AuditResult struct {
	Progress []byte
	Suspects []Pending     // the records that seemed to differ, as changes for the next batch
	Finished bool          // the pass has ended, and has no suspects left
	Rest     time.Duration // until any paced page is due
}

// keepMended is how long the scopes of mended records are kept, for those who wait for an audit.
const keepMended = 30 * 24 * time.Hour

// Save ends a claim. It does nothing if the page was saved under a later claim, or if its pass has started again.
func (h Audits) Save(ctx context.Context, page AuditPage, result AuditResult) error {
	return h.wrap(pgx.BeginTxFunc(ctx, h.pool, writeTx, func(tx pgx.Tx) error {
		saved, err := tx.Exec(ctx, `
			UPDATE tidings_store.entity_audit
			SET page = page + 1, progress = coalesce($4::bytea, ''), leased_until = DEFAULT, rest_until = now() + $5::interval
			WHERE entity = $1 AND page = $3 AND coalesce(started_at, $2) = $2`,
			page.Entity, page.StartedAt, page.Number, result.Progress, result.Rest)
		if err != nil || saved.RowsAffected() == 0 {
			return err
		}
		var b pgx.Batch
		for _, p := range result.Suspects {
			b.Queue(`
				WITH added AS (
					INSERT INTO tidings_store.pending (entity, since, resync, size, total, body)
					SELECT $2, head + 1, false, $3, 0, $4 FROM tidings_store.hub WHERE site = $1 RETURNING since)
				UPDATE tidings_store.entity_audit SET suspects_batch = (TABLE added) WHERE entity = $2`,
				h.site, page.Entity, p.Size, p.Body)
		}
		if result.Finished {
			b.Queue(`
				UPDATE tidings_store.entity_audit SET audited_at = greatest(audited_at, started_at), finished_at = now(), started_at = NULL,
					mended = mended_total - mended_before, mended_before = mended_total
				WHERE entity = $1 AND started_at IS NOT NULL`, page.Entity)
			b.Queue(`DELETE FROM tidings_store.mended WHERE entity = $1 AND mended_at < now() - $2::interval`, page.Entity, keepMended)
		}
		return tx.SendBatch(ctx, &b).Close()
	}))
}
