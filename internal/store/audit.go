package store

import (
	"cmp"
	"context"
	"time"
)

// AuditTrail is what an installation's users have done, and what they were refused.
type AuditTrail struct{ handle }

// AuditTrail returns the handle for the installation's audit trail.
func (in Installation) AuditTrail() AuditTrail { return AuditTrail{handle: in.handle()} }

// AuditTrail returns the handle for the audit trail of the site's installation. What is appended to it names the site as its task.
func (s Site) AuditTrail() AuditTrail { return AuditTrail{handle: s.handle()} }

// AuditEntry is one line of the audit trail.
type AuditEntry struct {
	ID                             int64
	At                             time.Time
	Actor, Address, Action, Object string

	Task     string // empty if it concerns no single site
	Revision int    // the revision that it made, or 0
	Refused  bool
}

func (e AuditEntry) values(installation string) []any {
	return []any{installation, e.Actor, e.Address, e.Action, e.Object, e.Task, e.Revision, e.Refused}
}

const insertAuditEntry = `INSERT INTO tidings_store.action (installation, actor, address, action, object, task, revision, refused)
	VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`

// Append adds an entry to the audit trail.
func (h AuditTrail) Append(ctx context.Context, entry AuditEntry) error {
	entry.Task = cmp.Or(entry.Task, h.site)
	_, err := h.pool.Exec(ctx, insertAuditEntry, entry.values(h.installation)...)
	return h.wrap(err)
}

// AppendUnlessRecent is Append, unless the trail got an equal entry within a period.
func (h AuditTrail) AppendUnlessRecent(ctx context.Context, entry AuditEntry, period time.Duration) error {
	const searchedEntries = 1000 // the trail is never pruned, and has no index by time
	entry.Task = cmp.Or(entry.Task, h.site)
	_, err := h.pool.Exec(ctx, `
		INSERT INTO tidings_store.action (installation, actor, address, action, object, task, revision, refused)
		SELECT $1::text, $2::text, $3::text, $4::text, $5::text, $6::text, $7::int, $8::bool WHERE NOT EXISTS (
			SELECT FROM (SELECT * FROM tidings_store.action WHERE installation = $1 ORDER BY id DESC LIMIT $10) newest
			WHERE (actor, address, action, object, task, revision, refused) = ($2, $3, $4, $5, $6, $7, $8) AND at > now() - $9::interval)`,
		append(entry.values(h.installation), period, searchedEntries)...)
	return h.wrap(err)
}

// List returns the lines of the audit trail before an id, newest first.
func (h AuditTrail) List(ctx context.Context, before int64, limit int) ([]AuditEntry, error) {
	entries, err := queryAll[AuditEntry](ctx, h.pool, `
		SELECT id, at, actor, address, action, object, task, revision, refused FROM tidings_store.action
		WHERE installation = $1 AND id < $2 ORDER BY id DESC LIMIT $3`,
		h.installation, before, limit)
	return entries, h.wrap(err)
}
