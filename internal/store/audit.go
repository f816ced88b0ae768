package store

import (
	"context"
	"time"
)

// AuditTrail is what the console's users have done.
type AuditTrail struct{ handle }

// AuditTrail returns the handle for the site's audit trail.
func (s Site) AuditTrail() AuditTrail { return AuditTrail{handle: s.handle()} }

// AuditEntry is one line of the audit trail.
type AuditEntry struct {
	ID                             int64
	At                             time.Time
	Actor, Address, Action, Object string
}

const insertAuditEntry = `INSERT INTO tidings_store.action (site, actor, address, action, object) VALUES ($1, $2, $3, $4, $5)`

// Append adds an entry to the audit trail.
func (h AuditTrail) Append(ctx context.Context, entry AuditEntry) error {
	_, err := h.pool.Exec(ctx, insertAuditEntry, h.site, entry.Actor, entry.Address, entry.Action, entry.Object)
	return h.wrap(err)
}

// List returns the lines of the audit trail before an id, newest first.
func (h AuditTrail) List(ctx context.Context, before int64, limit int) ([]AuditEntry, error) {
	entries, err := queryAll[AuditEntry](ctx, h.pool, `
		SELECT id, at, actor, address, action, object FROM tidings_store.action WHERE site = $1 AND id < $2 ORDER BY id DESC LIMIT $3`,
		h.site, before, limit)
	return entries, h.wrap(err)
}
