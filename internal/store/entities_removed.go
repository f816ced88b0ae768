package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// A removed entity loses its data and its events, but its records keep their keys and scopes. If it comes back, its
// first resync can then publish the removal of each record that the source has lost meanwhile. Until that resync
// reaches it, such a record is blank: it has a digest that matches no row, and no data. No load sends it.
const (
	blankDigest = `decode(repeat('00', 16), 'hex')`
	notBlank    = `digest IS DISTINCT FROM ` + blankDigest
)

// queueRemovals removes a site's entities other than these, and blanks their records.
// Their large bodies stay until the log that refers to them is pruned.
func queueRemovals(b *pgx.Batch, site string, keep []string) {
	b.Queue(`
		WITH gone AS (
			DELETE FROM tidings_store.entity WHERE hub = `+siteHub+` AND name <> ALL (coalesce($2::text[], '{}')) RETURNING id, hub, name
		), noted AS (
			INSERT INTO tidings_store.removed_entity (id, hub, name) TABLE gone
		), events AS (
			DELETE FROM tidings_store.record WHERE entity = ANY (ARRAY(SELECT id FROM gone)) AND turn IS NOT NULL
		)
		UPDATE tidings_store.record SET digest = `+blankDigest+`, data = NULL, ref = ''
		WHERE entity = ANY (ARRAY(SELECT id FROM gone)) AND turn IS NULL AND digest IS NOT NULL`, site, keep)
}

// queueReturns gives those of the named entities that were removed their former ids, and so their blank records.
func queueReturns(b *pgx.Batch, site string, names []string) {
	b.Queue(`
		WITH back AS (DELETE FROM tidings_store.removed_entity WHERE hub = `+siteHub+` AND name = ANY ($2) RETURNING id, hub, name)
		INSERT INTO tidings_store.entity (id, hub, name) OVERRIDING SYSTEM VALUE TABLE back`, site, names)
	// Store format 5 kept nothing of a removed entity but its shapes. Only a new epoch makes consumers sweep its old records.
	b.Queue(`
		UPDATE tidings_store.hub h SET epoch = $3, log_from = head, horizon = head WHERE site = $1 AND EXISTS (
			SELECT entity FROM tidings_store.shape WHERE hub = h.id AND entity = ANY ($2)
			EXCEPT SELECT name FROM tidings_store.entity WHERE hub = h.id)`, site, names, NewID())
}

// allEntityIDs selects the ids of the entities that the site named by $1 has or had.
const allEntityIDs = `SELECT id FROM tidings_store.entity WHERE hub = ` + siteHub + `
	UNION ALL SELECT id FROM tidings_store.removed_entity WHERE hub = ` + siteHub

// Removed returns the names of the entities that the hub once had. The value is false for one that was removed under
// store format 5, whose return starts a new epoch.
func (h Entities) Removed(ctx context.Context) (keysKept map[string]bool, err error) {
	var keepsKeys bool // false until apply has migrated the store
	if err := h.pool.QueryRow(ctx, `SELECT to_regclass('tidings_store.removed_entity') IS NOT NULL`).Scan(&keepsKeys); err != nil {
		return nil, h.wrap(err)
	}
	kept := "false"
	if keepsKeys {
		kept = "s.entity IN (SELECT name FROM tidings_store.removed_entity WHERE hub = s.hub)"
	}
	rows, err := queryAll[struct {
		Name     string
		KeysKept bool
	}](ctx, h.pool, `
		SELECT DISTINCT s.entity, `+kept+` FROM tidings_store.shape s
		WHERE s.hub = `+siteHub+` AND s.entity NOT IN (SELECT name FROM tidings_store.entity WHERE hub = `+siteHub+`)`, h.site)
	keysKept = make(map[string]bool, len(rows))
	for _, row := range rows {
		keysKept[row.Name] = row.KeysKept
	}
	return keysKept, h.wrap(err)
}
