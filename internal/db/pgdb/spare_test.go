package pgdb_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// The limit is the process's, so this test is not parallel.
func TestPoolsGiveUpIdleSparesToEachOther(t *testing.T) {
	pgdb.LimitSpares(2)
	defer pgdb.LimitSpares(0)
	url := testenv.Postgres(t).URL
	var last *pgdb.DB
	for range 4 {
		db, err := pgdb.Open(url, "spare", 3)
		require.NoError(t, err)
		defer db.Close()
		var held []*pgxpool.Conn
		for range 3 {
			conn, err := db.Acquire(t.Context())
			require.NoError(t, err)
			held = append(held, conn)
		}
		for _, conn := range held {
			conn.Release()
		}
		last = db
	}
	testenv.Until(t, "four first connections and two spares remain", func() bool {
		const query = `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'tidings spare'`
		var n int
		require.NoError(t, last.QueryRow(t.Context(), query).Scan(&n))
		return n == 6
	})
}
