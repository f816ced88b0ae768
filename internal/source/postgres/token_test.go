package postgres

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/sourcetest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// burn uses up transaction ids.
const burn = "DO $$ BEGIN SET synchronous_commit = off; FOR i IN 1..500 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$"

func reopen(r *sourcetest.Rig) { r.Source = r.Open(source.Options{URL: r.DB.URL, Hub: "edu"}) }

// requireFreshStart checks that no change of the old history is taken again or stays behind.
func requireFreshStart(t *testing.T, r *sourcetest.Rig) {
	old := r.Position
	r.RequireRewound()
	r.StartOver()
	for range 3 {
		r.DB.Exec(burn)
		r.DB.Exec("UPDATE seat SET who = 'later' WHERE id = 1")
		require.NoError(t, r.Source.MarkNotified(t.Context(), 99, old))
		r.Archive()
		assert.Equal(t, []string{"update seat 1"}, r.Changes())
	}
	r.Notify()
	r.Archive()
	assert.Equal(t, "0", r.DB.Text("SELECT count(*) FROM tidings.change"))
	r.Position = old
	r.RequireRewound()
}

func TestDumpRestoredToANewCluster(t *testing.T) {
	t.Parallel()
	r, cluster := newRig(t), testenv.PrivatePostgres(t)
	r.Seat()
	r.DB.Exec(burn)
	r.DB.Exec("INSERT INTO seat VALUES (1, 'sent')")
	r.Changes()
	r.Notify()
	r.DB.Exec("INSERT INTO seat VALUES (2, 'unsent')")
	dump := cluster.Dump(r.DB)
	r.DB = cluster.Database(t)
	cluster.Restore(r.DB, dump)
	reopen(r)
	assert.Empty(t, r.Plan())
	assert.Zero(t, r.Archive())
	requireFreshStart(t, r)
}

func TestOlderBackupOfTheSameCluster(t *testing.T) {
	t.Parallel()
	cluster := testenv.PrivatePostgres(t)
	r := sourcetest.NewRig(t, engine, cluster.Database(t))
	r.Seat()
	r.DB.Exec("INSERT INTO seat VALUES (1, 'kept')")
	data, backup := r.DB.Text("SHOW data_directory"), filepath.Join(t.TempDir(), "backup")
	offline := func(script string) {
		cluster.Stop()
		output, err := exec.Command("sh", "-c", script, "sh", data, backup).CombinedOutput()
		require.NoError(t, err, string(output))
		cluster.Restart()
		reopen(r)
	}
	offline(`cp -a "$1" "$2"`)
	r.DB.Exec("INSERT INTO seat VALUES (2, 'lost')")
	assert.Len(t, r.Changes(), 2, "a restart is no rewind")
	offline(`rm -r "$1" && mv "$2" "$1"`)
	r.DB.Exec(burn) // past the old position
	requireFreshStart(t, r)
}

func TestAScannedChangeSurvivesACrash(t *testing.T) {
	t.Parallel()
	cluster := testenv.PrivatePostgres(t, "synchronous_commit=off", "wal_writer_delay=10s")
	r := sourcetest.NewRig(t, engine, cluster.Database(t))
	r.Seat()
	r.DB.Exec("INSERT INTO seat VALUES (1, 'scanned')")
	r.Changes()
	cluster.Kill()
	cluster.Restart()
	reopen(r)
	r.DB.Exec("INSERT INTO seat VALUES (2, 'next')")
	assert.Equal(t, []string{"insert seat 2"}, r.Changes())
	assert.Equal(t, []string{"1|scanned", "2|next"}, r.Load("seat"))
}
