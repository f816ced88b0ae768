//go:build unix

package chaos

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// Each test here is an entry of docs/runbook.md, and runs no command but the one that it gives.

// churn updates, transfers, deletes and inserts rows. Those that it changes depend on the serial.
func (r *rig) churn(serial int) {
	r.source.Exec(fmt.Sprintf(`
		UPDATE pupil SET serial = %[1]d, region = CASE WHEN id %% 3 = 0 THEN 'north' ELSE 'south' END WHERE id %% 50 = %[1]d;
		DELETE FROM pupil WHERE id %% 100 = %[1]d + 20;
		INSERT INTO pupil SELECT %[1]d * 10000 + n, 'north', 0, %[1]d FROM generate_series(1, 10) n`, serial))
}

func (r *rig) epoch() string { return r.hub.Status().Hub.Epoch }

func TestARestoredStoreOvertakesItsLostBatches(t *testing.T) {
	t.Parallel()
	postgres := testenv.PrivatePostgres(t)
	r := newRig(t, servers{store: postgres.Database(t)})
	backup, epoch := postgres.Dump(r.store), r.epoch()
	r.churn(1)
	r.converges()
	r.allNotified()
	r.far.process.Stop()
	lost := r.hub.Status().Hub.Batch

	postgres.Restore(r.store, backup) // under the running hub
	r.churn(2)
	testenv.Until(t, "new batches have the numbers of the lost ones", func() bool {
		r.probe()
		return r.hub.Status().Hub.Batch > lost
	})
	r.far.process.Restart()
	r.converges()
	assert.NotEqual(t, epoch, r.epoch())
	assert.Contains(t, r.hub.process.Log(), "starting a new epoch")
	assert.Contains(t, r.far.process.Log(), "loading afresh")
}

func TestTheStoreIsRestoredWhileABatchWaitsForTheBroker(t *testing.T) {
	t.Parallel()
	postgres := testenv.PrivatePostgres(t)
	r := newRig(t, servers{store: postgres.Database(t)})
	r.allNotified()
	backup := postgres.Dump(r.store)
	mend := r.hub.links["broker"].cut()
	r.flows()
	postgres.Restore(r.store, backup)
	mend()
	r.churn(1)
	r.converges()
	r.allNotified()
}

func TestARestoredSourceOvertakesItsLostChanges(t *testing.T) {
	t.Parallel()
	postgres := testenv.PrivatePostgres(t)
	r := newRig(t, servers{source: postgres.Database(t)})
	backup, epoch := postgres.Dump(r.source), r.epoch()
	r.churn(1)
	r.converges()

	mend := r.hub.links["source"].cut()
	postgres.Restore(r.source, backup)
	for serial := 2; serial < 8; serial++ {
		r.churn(serial)
	}
	mend()
	r.converges()
	assert.NotEqual(t, epoch, r.epoch())
	assert.Contains(t, r.hub.process.Log(), "one of them was restored or moved")
}

func TestTheSourceAndTheStoreMoveByDump(t *testing.T) {
	t.Parallel()
	old, fresh := testenv.PrivatePostgres(t), testenv.PrivatePostgres(t)
	r := newRig(t, servers{source: old.Database(t), store: old.Database(t)})
	// Use up transaction ids that the new server has yet to use.
	r.source.Exec(`DO 'BEGIN FOR i IN 1..2000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END'`)
	r.flows()
	r.hub.process.Stop()
	r.churn(1) // travels in the dump, unsent

	source, store := fresh.Database(t), fresh.Database(t)
	fresh.Restore(source, old.Dump(r.source))
	fresh.Restore(store, old.Dump(r.store))
	old.Stop()
	r.source, r.store = source, store
	r.churn(2)
	r.hub.Rewrite(strings.NewReplacer("${SOURCE}", string(source.URL), "${STORE}", string(store.URL)).Replace(hubFile))
	r.hub.Must("apply")
	r.hub.process.Restart()
	r.converges()
	assert.Contains(t, r.hub.process.Log(), "one of them was restored or moved")
	r.flows()
	r.audit()
}

func TestATargetIsRestoredOrEmptied(t *testing.T) {
	t.Parallel()
	postgres := testenv.PrivatePostgres(t)
	r := newRig(t, servers{all: postgres.Database(t)})
	backup := postgres.Dump(r.all)
	r.churn(1)
	r.converges()
	postgres.Restore(r.all, backup)
	r.converges()

	r.all.Exec(`TRUNCATE pupil; DROP SCHEMA tidings_target CASCADE`)
	r.converges()

	r.all.Exec(`TRUNCATE pupil`)
	r.converges()

	r.all.Exec(`DELETE FROM pupil WHERE id > 0`) // it leaves no trace in the catalog, so only a comparison can tell
	found := r.hub.Run("verify")
	assert.Equal(t, 1, found.Code)
	assert.Contains(t, found.Output(), "fix with --repair")
	r.hub.Must("verify", "--repair")
	r.converges()
	r.audit()
}

// stalls waits until the status gives a reason that mentions something.
func (r *rig) stalls(reason string) {
	r.Helper()
	testenv.Until(r, "the status tells of "+reason, func() bool {
		hub := r.hub.Status().Hub
		return hub.State == status.Stalled && strings.Contains(strings.Join(hub.Stalls, "\n"), reason)
	})
}

func (r *rig) allNotified() {
	r.Helper()
	testenv.Until(r, "every batch is published and notified", func() bool {
		return r.store.Text(`SELECT count(*) FROM tidings_store.batch WHERE notified_at IS NULL`) == "0"
	})
}

func TestTemporalLosesItsData(t *testing.T) {
	t.Parallel()
	r := newRig(t, servers{temporal: testenv.PrivateTemporal(t)})
	mend := r.hub.links["broker"].cut()
	r.flows() // its workflow waits for the broker
	require.NoError(t, r.temporal.Close())
	r.churn(1)
	r.stalls("temporal")
	mend()

	empty := testenv.PrivateTemporal(t)
	for _, n := range []*node{r.hub, r.far} {
		n.links["temporal"].leadTo(empty.Address)
	}
	r.converges()
	r.allNotified()
	testenv.Until(t, "the archive is scheduled again", func() bool {
		_, err := empty.CLI(t.Context(), "schedule", "describe", "--schedule-id", r.hub.Hub+"/schedule/archive")
		return err == nil
	})
	r.audit()
}

func TestWorkflowsAreTerminatedByHand(t *testing.T) {
	t.Parallel()
	r := newRig(t, servers{})
	terminate := func(id string) {
		testenv.Until(t, id+" is terminated", func() bool {
			_, err := r.temporal.CLI(t.Context(), "workflow", "terminate", "--workflow-id", r.hub.Hub+"/"+id)
			return err == nil
		})
	}
	nextBatch := func() string { r.converges(); return fmt.Sprint("batch/", r.hub.Status().Hub.Batch+1) }

	batch, lock := nextBatch(), r.store.Session()
	lock.Exec(`BEGIN; LOCK tidings_store.message IN SHARE MODE`)
	r.churn(1)
	terminate(batch) // before it is in the log
	lock.Exec(`COMMIT`)

	batch, lock = nextBatch(), r.all.Session()
	step := r.all.Text(`SELECT step FROM tidings_target.checkpoint WHERE subscriber NOT LIKE '/%'`)
	lock.Exec(`BEGIN; LOCK pupil IN SHARE MODE`)
	mend := r.hub.links["broker"].cut()
	r.churn(2)
	terminate("apply/all/step-" + step + "/" + r.store.Text(`SELECT uid FROM tidings_store.site`))
	terminate(batch) // in the log, and not at the broker
	lock.Exec(`COMMIT`)
	mend()
	r.converges()
	r.allNotified()
	r.audit()
}

func TestASubscriberIsAwayForLongerThanTheLogIsKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, servers{})
	for i, archive := range []string{"{keep_log: 1ms}", "{keep_log: 1ms, keep_removals: 1ms}"} {
		r.far.process.Stop()
		r.hub.Rewrite(strings.Replace(hubFile, "hub:", "hub:\n  archive: "+archive, 1))
		r.hub.Must("apply")
		for _, serial := range []int{2*i + 1, 2*i + 2} {
			r.churn(serial)
			r.hub.Wait()
		}
		r.allNotified()
		r.hub.Must("archive")
		require.Equal(t, "0", r.store.Text(`SELECT count(*) FROM tidings_store.message`))
		r.far.process.Restart()
		r.converges()
		assert.Equal(t, i == 1, strings.Contains(r.far.process.Log(), "loading afresh"), "only without the removals does it load again")
	}
	r.audit()
}

// A test cannot fill a disk without privileges, so triggers give the error that PostgreSQL would.
func TestTheDiskUnderTheStoreIsFull(t *testing.T) {
	t.Parallel()
	r := newRig(t, servers{})
	r.store.Exec(`
		CREATE TABLE disk AS SELECT true AS is_full;
		CREATE FUNCTION extend() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF (SELECT is_full FROM public.disk) THEN
				RAISE disk_full USING MESSAGE = 'could not extend file: No space left on device'; END IF;
			RETURN NULL;
		END $$`)
	for _, table := range linesOf(r.store, `SELECT tablename FROM pg_tables WHERE schemaname = 'tidings_store'`) {
		r.store.Exec(`CREATE TRIGGER extend BEFORE INSERT OR UPDATE ON tidings_store.` + table + ` EXECUTE FUNCTION extend()`)
	}
	app := r.startApplication(1)
	r.hub.process.AwaitLog("No space left on device")
	since := app.commits.Load()
	testenv.Until(t, "the application writes on, and the status shows the lag", func() bool {
		return app.commits.Load() > since+10 && r.hub.Status().Hub.LagSeconds > time.Second.Seconds()
	})
	r.store.Exec(`UPDATE disk SET is_full = false`)
	app.check()
}
