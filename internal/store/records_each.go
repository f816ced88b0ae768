package store

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// recordDataQuery holds the planner to the index by key, as recordStatesQuery does.
const recordDataQuery = `
	SELECT k.key, r.shape, r.data FROM unnest($2::text[]) k (key)
	CROSS JOIN LATERAL (
		SELECT shape, data FROM tidings_store.record WHERE entity = $1 AND key BETWEEN k.key AND k.key AND data IS NOT NULL
		ORDER BY key LIMIT 1) r`

// keysPerRead bounds the data that ForEach holds at once.
const keysPerRead = 100

// ForEach yields the key, the shape and the data of each of these records that has its data in the record table.
func (h Records) ForEach(ctx context.Context, entity int32, keys []string, yield func(*Record)) error {
	for part := range slices.Chunk(keys, keysPerRead) {
		rows, _ := h.pool.Query(ctx, recordDataQuery, entity, part)
		records, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*Record, error) {
			r := &Record{Entity: entity}
			return r, row.Scan(&r.Key, &r.Schema, &r.Data)
		})
		if err != nil {
			return h.wrap(err)
		}
		if err := h.expand(ctx, h.pool, records...); err != nil {
			return h.wrap(err)
		}
		for _, r := range records {
			yield(r)
		}
	}
	return nil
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
