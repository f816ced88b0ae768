package store

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestLookupsUseTheIndexByKeyForAnEntityWithoutStatistics(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	s, err := New(db.URL)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	require.NoError(t, s.Migrate(t.Context()))
	const fill = `INSERT INTO tidings_store.record (version, entity, type, key, scope, op, shape, ref)
		SELECT 1, @, 1, g, '', '', '', '' FROM generate_series(1, 2000) g`
	db.Exec("ALTER TABLE tidings_store.record SET (autovacuum_enabled = false)")
	db.Exec(strings.ReplaceAll(fill, "@", "1") + "; ANALYZE tidings_store.record; " + strings.ReplaceAll(fill, "@", "2"))

	tx, err := s.pool.BeginTx(t.Context(), snapshotTx)
	require.NoError(t, err)
	defer func() { require.NoError(t, tx.Rollback(t.Context())) }()
	keys := []string{"1", "2"}
	for query, args := range map[string][]any{
		recordStatesQuery: {2, keys}, recordDataQuery: {2, keys}, probeQuery: {2, keys, keys, probeRows},
		rangeQuery: {2, keys, keys, rangeRows},
	} {
		rows, _ := tx.Query(t.Context(), "EXPLAIN "+query, args...)
		plan, err := pgx.CollectRows(rows, pgx.RowTo[string])
		require.NoError(t, err)
		require.Contains(t, strings.Join(plan, "\n"), "record_by_key")
	}
}
