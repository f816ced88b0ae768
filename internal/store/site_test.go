package store_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestRemoveYieldsToAProcessThatLocksInAnotherOrder(t *testing.T) {
	s, db := open(t)
	require.NoError(t, s.Migrate(t.Context()))
	site := store.Site{Store: s, Name: "edu"}
	require.NoError(t, site.Revisions().Save(t.Context(), revision("edu", 1, "pupil")))
	process := db.Session()
	process.Exec(`BEGIN; SELECT FROM tidings_store.early`)

	removed := make(chan error, 1)
	go func() { removed <- site.Remove(t.Context()) }()
	testenv.Until(t, "Remove waits for the process", func() bool {
		return db.Text(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'`) == "1"
	})
	process.Exec(`SELECT FROM tidings_store.site; COMMIT`)
	require.NoError(t, <-removed)
}
