package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACrashReplacesAnUnloggedTable(t *testing.T) {
	t.Parallel()
	db := engine.Database(t)
	db.Exec("CREATE UNLOGGED TABLE cache (id int PRIMARY KEY); CREATE TABLE seat (id int PRIMARY KEY)")
	to := open(t, db.URL)
	before, err := to.Stamps(t.Context(), []string{"cache", "seat"})
	require.NoError(t, err)
	db.Exec("SELECT pg_stat_reset_shared('archiver')") // as recovery does
	after, err := to.Stamps(t.Context(), []string{"cache", "seat"})
	require.NoError(t, err)
	assert.True(t, after["cache"].Replaces(before["cache"]))
	assert.False(t, after["seat"].Replaces(before["seat"]))
}
