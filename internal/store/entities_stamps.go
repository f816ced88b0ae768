package store

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/source"
)

// ErrStaleStamps says that stamps were not saved, because a stamp or a revision was saved since they were compared.
var ErrStaleStamps = errors.New("the stamps are out of date")

// StampDigests returns the digest of each stored stamp, by entity.
func (h Entities) StampDigests(ctx context.Context) (map[string]string, error) {
	rows, err := queryAll[struct{ Name, Digest string }](ctx, h.pool, `
		SELECT e.name, s.digest FROM tidings_store.entity e JOIN tidings_store.stamp s ON s.entity = e.id WHERE e.hub = `+siteHub, h.site)
	digests := make(map[string]string, len(rows))
	for _, row := range rows {
		digests[row.Name] = row.Digest
	}
	return digests, h.wrap(err)
}

// CatalogDigest changes whenever a stored stamp does.
func (h Entities) CatalogDigest(ctx context.Context) (digest string, err error) {
	err = h.pool.QueryRow(ctx, `
		SELECT encode(sha256(convert_to(coalesce(string_agg(s.digest, ' ' ORDER BY e.id), ''), 'UTF8')), 'hex')
		FROM tidings_store.entity e JOIN tidings_store.stamp s ON s.entity = e.id WHERE e.hub = `+siteHub, h.site).Scan(&digest)
	return digest, h.wrap(err)
}

// StampUpdate is what one look at the source found.
type StampUpdate struct {
	Revision int                     // whose entities were stamped
	Before   map[string]string       // StampDigests, as read before the look
	Changed  map[string]source.Stamp // by entity
}

// SaveStamps saves stamps, and in the same transaction queues the resyncs that they call for. It returns the entities
// whose earlier stamps show that changes may have been missed. An entity without an earlier stamp is resynced too.
func (h Entities) SaveStamps(ctx context.Context, update StampUpdate) (missed []string, err error) {
	stale := false
	err = pgx.BeginTxFunc(ctx, h.pool, writeTx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT FROM tidings_store.hub WHERE site = $1 FOR NO KEY UPDATE`, h.site); err != nil {
			return err
		}
		rows, err := queryAll[stampRow](ctx, tx, `
			SELECT e.id, e.name, coalesce(s.digest, ''), s.tables, s.columns, s.triggers, s.altered, coalesce(s.fault, '')
			FROM tidings_store.entity e LEFT JOIN tidings_store.stamp s ON s.entity = e.id
			WHERE e.hub = `+siteHub+` AND e.name = ANY ($2) AND (SELECT revision FROM tidings_store.site WHERE name = $1) = $3
			ORDER BY e.id`, h.site, slices.Collect(maps.Keys(update.Changed)), update.Revision)
		if err != nil {
			return err
		}
		overtaken := func(row stampRow) bool { return row.Digest != update.Before[row.Name] }
		stale = len(rows) < len(update.Changed) || slices.ContainsFunc(rows, overtaken)
		if stale {
			return nil
		}
		var b pgx.Batch
		for _, row := range rows {
			stamp := update.Changed[row.Name]
			queueStamp(&b, row, stamp)
			needed := stamp.NeedsResync(source.Stamp{Tables: row.Tables, Columns: row.Columns, Altered: row.Altered, Fault: row.Fault})
			if needed {
				missed = append(missed, row.Name)
			}
			if needed || row.Digest == "" && stamp.Fault == "" {
				queueEntityResync(&b, h.site, row.Name, 0)
			}
			if needed {
				queueAwaitFollowing(&b, row.ID)
			}
		}
		return tx.SendBatch(ctx, &b).Close()
	})
	if stale {
		return nil, ErrStaleStamps
	}
	return missed, h.wrap(err)
}

// stampRow is an entity with its stored stamp. Digest is empty if it has none.
type stampRow struct {
	ID              int32
	Name, Digest    string
	Tables, Columns []string
	Triggers        []string
	Altered         map[string]string
	Fault           string
}

func queueStamp(b *pgx.Batch, earlier stampRow, stamp source.Stamp) {
	removed := stamp.Removed(earlier.Triggers)
	b.Queue(`
		INSERT INTO tidings_store.stamp (entity, digest, tables, columns, fault, triggers, switched_off, altered)
		VALUES ($1, $2, coalesce($3::text[], '{}'), coalesce($4::text[], '{}'), $5, coalesce($6::text[], '{}'), $7, $8)
		ON CONFLICT (entity) DO UPDATE SET digest = $2, tables = excluded.tables, columns = excluded.columns, fault = $5,
			triggers = excluded.triggers, switched_off = $7, altered = $8`,
		earlier.ID, stamp.Digest(), stamp.Tables, stamp.Columns, stamp.Fault,
		slices.Concat(stamp.Triggers, removed), stamp.Disabled || len(removed) > 0, stamp.Altered)
}

// SwitchedOff returns the fault of each entity whose triggers someone has dropped or disabled.
func (h Entities) SwitchedOff(ctx context.Context) (map[string]string, error) {
	rows, err := queryAll[struct{ Name, Fault string }](ctx, h.pool, `
		SELECT e.name, s.fault FROM tidings_store.entity e JOIN tidings_store.stamp s ON s.entity = e.id
		WHERE s.switched_off AND e.hub = `+siteHub, h.site)
	faults := make(map[string]string, len(rows))
	for _, row := range rows {
		faults[row.Name] = row.Fault
	}
	return faults, h.wrap(err)
}
