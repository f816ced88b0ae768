package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tidings/tidings/client/wire"
)

// Records are the last published state of each record in each scope.
type Records struct{ handle }

// Records returns the handle for the site's records.
func (s Site) Records() Records { return Records{handle: s.handle()} }

// Record is the last published state of one record in one scope.
type Record struct {
	Entity   int32
	Key      string // as wire.Key.String formats it
	Scope    wire.Scope
	Version  int64
	Op       wire.Op
	Type     int
	Schema   string
	Digest   []byte // nil in a tombstone and in an event
	Data     []byte
	Ref      string // in place of data that is too large for a message
	RefBytes int
	Sequence wire.EventSeq // an event's place in the order of all events; 0 for other records
	Expires  time.Time     // when an event expires, if it does

	Old      []byte     // the old values, which go in the message and are not stored here
	Replaces RowAddress // the row that it replaces, if any
}

// RowAddress locates a row of the record table until its transaction ends.
type RowAddress struct{ tid pgtype.TID }

// Keys returns the next keys, in order, of an entity's published records and problems.
func (h Records) Keys(ctx context.Context, entity int32, after string, limit int) ([]string, error) {
	var keys []string
	err := pgx.BeginTxFunc(ctx, h.pool, snapshotTx, func(tx pgx.Tx) (err error) {
		rows, _ := tx.Query(ctx, `
			(SELECT DISTINCT key FROM tidings_store.record WHERE entity = $1 AND key > $2 AND digest IS NOT NULL ORDER BY key LIMIT $3)
			UNION (SELECT key FROM tidings_store.problem WHERE entity = $1 AND key > $2 ORDER BY key LIMIT $3)
			ORDER BY key LIMIT $3`, entity, after, limit)
		keys, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	return keys, h.wrap(err)
}

// Publication is one record's place in one scope, for a trace.
type Publication struct {
	Scope    wire.Scope
	Op       wire.Op
	Versions []int64 // the latest, newest first
}

// Publications returns where a record is and has been.
func (h Records) Publications(ctx context.Context, entity int32, key wire.Key) ([]Publication, error) {
	found, err := queryAll[Publication](ctx, h.pool, `
		SELECT rtrim(scope, '/'), op, version || earlier FROM tidings_store.record
		WHERE entity = $1 AND key = $2 ORDER BY version DESC, scope`, entity, key.String())
	return found, h.wrap(err)
}

// Problem is a record that cannot be published as it is. What was published of it stays.
type Problem struct {
	Entity string    `json:"entity"`
	Key    string    `json:"key"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
}

// Problems returns the oldest problems.
func (h Records) Problems(ctx context.Context, limit int) ([]Problem, error) {
	problems, err := queryAll[Problem](ctx, h.pool, `
		SELECT e.name, p.key, p.reason, p.since FROM tidings_store.problem p JOIN tidings_store.entity e ON e.id = p.entity
		WHERE e.hub = `+siteHub+` ORDER BY p.since, p.key LIMIT $2`, h.site, limit)
	return problems, h.wrap(err)
}

// Get returns a record as it was last published in each scope at or below within. It leaves out tombstones.
func (h Records) Get(ctx context.Context, entity int32, key wire.Key, within wire.Scope) ([]*Record, error) {
	rows, _ := h.pool.Query(ctx, `
		SELECT rtrim(scope, '/'), version, op, type, shape, ref, data FROM tidings_store.record
		WHERE entity = $1 AND key = $2 AND starts_with(scope, $3) AND digest IS NOT NULL AND `+notBlank+` ORDER BY scope`,
		entity, key.String(), encodeScope(within))
	records, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*Record, error) {
		r := &Record{Entity: entity, Key: key.String()}
		return r, row.Scan(&r.Scope, &r.Version, &r.Op, &r.Type, &r.Schema, &r.Ref, &r.Data)
	})
	if err != nil {
		return nil, h.wrap(err)
	}
	return records, h.wrap(h.expand(ctx, h.pool, records...))
}

// EntityOfLarge returns the name of the entity that a reference belongs to.
func (h Records) EntityOfLarge(ctx context.Context, ref string) (string, error) {
	row, err := queryOne[struct{ Name string }](ctx, h.pool, `
		SELECT e.name FROM tidings_store.large l JOIN tidings_store.entity e ON e.id = l.entity WHERE e.hub = `+siteHub+` AND l.ref = $2`,
		h.site, ref)
	return row.Name, h.wrap(err)
}

// PruneTombstones looks at up to limit rows of an entity after a key and deletes the expired
// tombstones and events among them. It returns the key to go on from, which is empty at the end.
func (h Records) PruneTombstones(ctx context.Context, entity int32, after string, limit int) (next string, deleted int, err error) {
	err = pgx.BeginTxFunc(ctx, h.pool, writeTx, func(tx pgx.Tx) error {
		var horizon, keptFrom int64
		err := tx.QueryRow(ctx, `SELECT horizon, kept_from FROM tidings_store.hub WHERE site = $1 FOR NO KEY UPDATE`, h.site).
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
			SELECT coalesce(last, ''), (SELECT count(*) FROM gone) FROM page`,
			entity, after, limit, horizon, keptFrom).Scan(&next, &deleted)
	})
	return next, deleted, h.wrap(err)
}

// Scopes returns every scope in which the hub has published something, and those above them.
func (h Records) Scopes(ctx context.Context) ([]wire.Scope, error) {
	rows, err := queryAll[struct{ Scope string }](ctx, h.pool,
		`SELECT scope FROM tidings_store.tip WHERE hub = `+siteHub+` AND NOT starts_with(scope, $2)`, h.site, sharedHeadPrefix)
	scopes := make([]wire.Scope, len(rows))
	for i, row := range rows {
		scopes[i] = decodeScope(row.Scope)
	}
	return scopes, h.wrap(err)
}

// Large returns the body behind a reference, or wire.ErrNotFound if the view does not include it.
// For the shared entities, the view includes the scopes above its own.
func (h Records) Large(ctx context.Context, view wire.View, shared []string, ref string) ([]byte, error) {
	row, err := queryOne[struct{ Body []byte }](ctx, h.pool, `
		SELECT l.body FROM tidings_store.large l JOIN tidings_store.entity e ON e.id = l.entity
		WHERE e.hub = `+siteHub+` AND l.ref = $2 AND e.name = ANY ($5)
			AND (l.scope >= $3 AND l.scope < $4 OR e.name = ANY ($6) AND l.scope = ANY ($7))`,
		h.site, ref, encodeScope(view.Scope), scopeEnd(view.Scope), view.Entities, shared, encodeAncestors(view.Scope))
	return row.Body, h.wrap(err)
}
