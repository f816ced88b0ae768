package postgres

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestEventsSurviveAMoveToAClusterWithLowerTransactionIDs(t *testing.T) {
	t.Parallel()
	r, cluster := newRig(t), testenv.PrivatePostgres(t)
	r.Apply(config.Entity{Name: "notice", Events: true})
	emit := func() string { return "insert notice " + r.DB.Text(`SELECT tidings.emit('notice', '', '{}')`) }
	recoverEvents := func() []string {
		var err error
		r.Position, err = r.Source.(source.EventKeeper).Recover(t.Context(), r.Entities, r.Position)
		require.NoError(t, err)
		return r.Changes()
	}
	r.DB.Exec(burn)
	emit()
	r.Changes()
	r.Notify()
	require.Equal(t, 1, r.Archive())
	unsent := emit()

	dump := cluster.Dump(r.DB)
	r.DB = cluster.Database(t)
	cluster.Restore(r.DB, dump)
	reopen(r)
	beforeTheHubStarts := emit()
	assert.ElementsMatch(t, []string{unsent, beforeTheHubStarts}, recoverEvents())
	r.Notify()
	assert.Empty(t, recoverEvents(), "the old cluster's transaction ids are not taken for later ones")
}
