package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// recordDataQuery holds the planner to the primary key, as recordStatesQuery does.
const recordDataQuery = `
	SELECT k.key, r.shape, r.data FROM unnest($2::text[]) k (key)
	CROSS JOIN LATERAL (
		SELECT shape, data FROM tidings_store.record WHERE entity = $1 AND key BETWEEN k.key AND k.key AND data IS NOT NULL
		ORDER BY key, scope LIMIT 1) r`

// ForEach yields the key, the shape and the data of each of these records that has its data in the record table.
// A record is valid during the call.
func (h Records) ForEach(ctx context.Context, entity int32, keys []string, yield func(*Record)) error {
	rows, _ := h.pool.Query(ctx, recordDataQuery, entity, keys)
	r := Record{Entity: entity}
	_, err := pgx.ForEachRow(rows, []any{&r.Key, &r.Schema, &r.Data}, func() error {
		yield(&r)
		return nil
	})
	return h.wrap(err)
}

// FirstRecord describes an entity's published record with the lowest key. It is zero if there is none.
type FirstRecord struct {
	Shape string
	Blank bool // it dates from before the entity was removed
}

// First describes the record with which a resync begins.
func (h Records) First(ctx context.Context, entity int32) (FirstRecord, error) {
	first, err := queryOne[FirstRecord](ctx, h.pool, `
		SELECT shape, digest = `+blankDigest+` FROM tidings_store.record WHERE entity = $1 AND digest IS NOT NULL ORDER BY key LIMIT 1`,
		entity)
	if errors.Is(err, wire.ErrNotFound) {
		return FirstRecord{}, nil
	}
	return first, h.wrap(err)
}
