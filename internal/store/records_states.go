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
	s := stateSearch{tx: tx, entity: entity, keys: keys, states: make([][]RecordState, len(keys))}
	places := make([]int, len(keys))
	for i := range places {
		places[i] = i
	}
	// The collation "C" orders keys by their bytes in the database's encoding, and a store of format 5 may have any.
	sortsAsGo := tx.Conn().PgConn().ParameterStatus("server_encoding") == "UTF8"
	if len(keys) < runKeys || !sortsAsGo {
		return s.states, s.lookUp(ctx, places)
	}
	slices.SortFunc(places, func(a, b int) int { return strings.Compare(keys[a], keys[b]) })
	dense, scattered, err := s.probe(ctx, slices.Collect(slices.Chunk(places, runKeys)))
	if err != nil {
		return nil, err
	}
	unread, err := s.readRanges(ctx, dense)
	if err != nil {
		return nil, err
	}
	return s.states, s.lookUp(ctx, append(scattered, unread...))
}

// stateSearch fills in the states of some keys. It refers to a key by its place in the list.
type stateSearch struct {
	tx     pgx.Tx
	entity int32
	keys   []string
	states [][]RecordState
}

// lookUp searches the index once for each key.
func (s stateSearch) lookUp(ctx context.Context, places []int) error {
	if len(places) == 0 {
		return nil
	}
	rows, _ := s.tx.Query(ctx, recordStatesQuery, s.entity, column(places, func(i int) string { return s.keys[i] }))
	var (
		n     int64
		scope string
		row   RecordState
	)
	_, err := pgx.ForEachRow(rows, []any{&n, &scope, &row.Digest, &row.Address.tid}, func() error {
		row.Scope = decodeScope(scope)
		i := places[n-1]
		s.states[i] = append(s.states[i], row)
		return nil
	})
	return err
}

// Many keys are sorted and cut into runs. A probe reads the first stored keys in a run's range, for the cost of about ten lookups.
// It shows when the run's keys are new, as in a first load, and when they are most of what the range holds, as in a bulk update.
const (
	runKeys   = 256
	probeRows = 64
	rangeRows = 3 * runKeys // about where reading a range costs as much as the lookups
)

// These queries hold the planner to the index by key, as recordStatesQuery does.
const (
	probeQuery = `
		SELECT ARRAY(
			SELECT key FROM tidings_store.record WHERE entity = $1 AND key BETWEEN k.low AND k.high ORDER BY key LIMIT $4)
		FROM unnest($2::text[], $3::text[]) WITH ORDINALITY k (low, high, n) ORDER BY n`
	rangeQuery = `
		SELECT k.n, r.key, r.scope, r.digest, r.ctid FROM unnest($2::text[], $3::text[]) WITH ORDINALITY k (low, high, n)
		CROSS JOIN LATERAL (
			SELECT key, scope, digest, ctid FROM tidings_store.record WHERE entity = $1 AND key BETWEEN k.low AND k.high
			ORDER BY key LIMIT $4) r`
)

// bounds returns the first and the last key of each run.
func (s stateSearch) bounds(runs [][]int) (lows, highs []string) {
	lows = column(runs, func(run []int) string { return s.keys[run[0]] })
	highs = column(runs, func(run []int) string { return s.keys[run[len(run)-1]] })
	return lows, highs
}

// probe returns the runs whose ranges are worth reading whole, and those keys of the other runs that may be stored.
func (s stateSearch) probe(ctx context.Context, runs [][]int) (dense [][]int, scattered []int, err error) {
	lows, highs := s.bounds(runs)
	probes, err := queryAll[struct{ Keys []string }](ctx, s.tx, probeQuery, s.entity, lows, highs, probeRows)
	if err != nil {
		return nil, nil, err
	}
	for n, probe := range probes {
		var found, pastProbe []int
		for _, i := range runs[n] {
			if _, stored := slices.BinarySearch(probe.Keys, s.keys[i]); stored {
				found = append(found, i)
			} else if len(probe.Keys) == probeRows && s.keys[i] > probe.Keys[probeRows-1] {
				pastProbe = append(pastProbe, i)
			}
		}
		if len(found) >= probeRows/2 {
			dense = append(dense, runs[n])
		} else {
			scattered = append(append(scattered, found...), pastProbe...)
		}
	}
	return dense, scattered, nil
}

// readRanges reads the range of each run, and returns the keys of the runs whose ranges have too many rows.
func (s stateSearch) readRanges(ctx context.Context, runs [][]int) (unread []int, err error) {
	if len(runs) == 0 {
		return nil, nil
	}
	lows, highs := s.bounds(runs)
	rows, _ := s.tx.Query(ctx, rangeQuery, s.entity, lows, highs, rangeRows)
	var (
		n          int64
		key, scope string
		row        RecordState
	)
	counts := make([]int, len(runs))
	_, err = pgx.ForEachRow(rows, []any{&n, &key, &scope, &row.Digest, &row.Address.tid}, func() error {
		counts[n-1]++
		row.Scope = decodeScope(scope)
		run := runs[n-1]
		at, _ := slices.BinarySearchFunc(run, key, func(i int, key string) int { return strings.Compare(s.keys[i], key) })
		for ; at < len(run) && s.keys[run[at]] == key; at++ {
			s.states[run[at]] = append(s.states[run[at]], row)
		}
		return nil
	})
	for n, run := range runs {
		if counts[n] == rangeRows {
			unread = append(unread, run...)
		}
	}
	for _, i := range unread {
		s.states[i] = nil
	}
	return unread, err
}
