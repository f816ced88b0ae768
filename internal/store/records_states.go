package store

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// RecordState is what Transform needs to know of a row of the record table.
type RecordState struct {
	Scope   wire.Scope
	Digest  []byte // nil in a tombstone
	Address RowAddress
}

// RecordStates returns, for each key, its rows in every scope.
func (t *BatchTx) RecordStates(ctx context.Context, entity int32, keys []string) ([][]RecordState, error) {
	return recordStates(ctx, t.tx, entity, keys)
}

// States is RecordStates outside a batch. It also returns the keys that have a problem.
func (h Records) States(ctx context.Context, entity int32, keys []string) (states [][]RecordState, problems map[string]bool, err error) {
	problems = map[string]bool{}
	err = pgx.BeginTxFunc(ctx, h.pool, snapshotTx, func(tx pgx.Tx) error {
		states, err = recordStates(ctx, tx, entity, keys)
		if err != nil {
			return err
		}
		var key string
		rows, _ := tx.Query(ctx, `SELECT key FROM tidings_store.problem WHERE entity = $1 AND key = ANY ($2)`, entity, keys)
		_, err = pgx.ForEachRow(rows, []any{&key}, func() error {
			problems[key] = true
			return nil
		})
		return err
	})
	return states, problems, h.wrap(err)
}

// recordStatesQuery asks for a range of one key, in an order that only the index by key gives. For an entity that the
// statistics lack, the planner would otherwise take the primary key, and read the whole entity for each key.
const recordStatesQuery = `
	SELECT k.n, r.scope, r.digest, r.ctid FROM unnest($2::text[]) WITH ORDINALITY k (key, n)
	CROSS JOIN LATERAL (
		SELECT scope, digest, ctid FROM tidings_store.record WHERE entity = $1 AND key BETWEEN k.key AND k.key ORDER BY key) r`

func recordStates(ctx context.Context, tx pgx.Tx, entity int32, keys []string) ([][]RecordState, error) {
	states := make([][]RecordState, len(keys))
	places, err := possiblyStored(ctx, tx, entity, keys)
	if err != nil || len(places) == 0 {
		return states, err
	}
	rows, _ := tx.Query(ctx, recordStatesQuery, entity, column(places, func(i int) string { return keys[i] }))
	var (
		n     int64
		scope string
		row   RecordState
	)
	_, err = pgx.ForEachRow(rows, []any{&n, &scope, &row.Digest, &row.Address.tid}, func() error {
		row.Scope = decodeScope(scope)
		i := places[n-1]
		states[i] = append(states[i], row)
		return nil
	})
	return states, err
}

// A probe reads up to probeRows rows from the range that probeKeys neighbouring keys span. It costs about as much as ten
// lookups. New keys mostly come in runs, as in a first load, and then one probe shows that none of them needs a lookup.
const probeKeys, probeRows = 256, 64

// probeQuery holds the planner to the index by key, as recordStatesQuery does.
const probeQuery = `
	SELECT ARRAY(
		SELECT key FROM tidings_store.record WHERE entity = $1 AND key BETWEEN k.low AND k.high ORDER BY key LIMIT $4)
	FROM unnest($2::text[], $3::text[]) WITH ORDINALITY k (low, high, n) ORDER BY n`

// possiblyStored returns the indexes of the keys, without those that a probe shows to have no row.
func possiblyStored(ctx context.Context, tx pgx.Tx, entity int32, keys []string) ([]int, error) {
	places := make([]int, len(keys))
	for i := range places {
		places[i] = i
	}
	// The collation "C" orders keys by their bytes in the database's encoding, and a store of format 5 may have any.
	sortsAsGo := tx.Conn().PgConn().ParameterStatus("server_encoding") == "UTF8"
	if len(keys) < probeKeys || !sortsAsGo {
		return places, nil
	}
	slices.SortFunc(places, func(a, b int) int { return strings.Compare(keys[a], keys[b]) })
	runs := slices.Collect(slices.Chunk(places, probeKeys))
	lows := column(runs, func(run []int) string { return keys[run[0]] })
	highs := column(runs, func(run []int) string { return keys[run[len(run)-1]] })
	probes, err := queryAll[struct{ Keys []string }](ctx, tx, probeQuery, entity, lows, highs, probeRows)
	if err != nil {
		return nil, err
	}
	var possible []int
	for n, probe := range probes {
		for _, i := range runs[n] {
			_, found := slices.BinarySearch(probe.Keys, keys[i])
			pastProbe := len(probe.Keys) == probeRows && keys[i] > probe.Keys[probeRows-1]
			if found || pastProbe {
				possible = append(possible, i)
			}
		}
	}
	return possible, nil
}
