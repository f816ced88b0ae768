package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/sourcetest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

const fromOwnSlot = " FROM pg_replication_slots WHERE database = current_database()"

// stoppedWALRig captures table seat, and leaves the slot free.
func stoppedWALRig(t *testing.T, db *testenv.DB) (*sourcetest.Rig, source.LogPosition) {
	r := newWALRig(t, db)
	r.Seat()
	position := r.StopReading()
	awaitFreeSlot(r)
	return r, position
}

func awaitFreeSlot(r *sourcetest.Rig) {
	testenv.Until(r.T, "the slot is free", func() bool { return r.DB.Text("SELECT active"+fromOwnSlot) == "f" })
}

// readInBackground returns a function that ends the reader, which must not have failed.
func readInBackground(r *sourcetest.Rig, after source.LogPosition, save func(source.LogChunk) (bool, error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.ErrorIs(r.T, r.Log().ReadLog(ctx, r.Entities, after, save), context.Canceled) })
	return func() {
		cancel()
		running.Wait()
	}
}

func readUntilFailure(r *sourcetest.Rig, after source.LogPosition) error {
	ctx, cancel := context.WithTimeout(r.T.Context(), 30*time.Second)
	defer cancel()
	return r.Log().ReadLog(ctx, r.Entities, after, func(source.LogChunk) (bool, error) { return false, nil })
}

func confirmedOffset(r *sourcetest.Rig) source.LogOffset {
	offset, err := strconv.ParseUint(r.DB.Text("SELECT confirmed_flush_lsn - '0/0'"+fromOwnSlot), 10, 64)
	require.NoError(r.T, err)
	return source.LogOffset(offset)
}

func TestWALTransactionIDsWidenAcrossAnEpoch(t *testing.T) {
	const epoch = 1 << 32
	assert.Equal(t, uint64(700), widenXID(700, 900))
	assert.Equal(t, uint64(3*epoch-5), widenXID(epoch-5, 3*epoch+10))
	assert.Equal(t, uint64(3*epoch+10), widenXID(10, 3*epoch-5))
}

func TestWALChunksAreBoundedAndGatherSmallTransactions(t *testing.T) {
	t.Parallel()
	r, origin := stoppedWALRig(t, testenv.Postgres(t))
	const large, small = 3 * maxChunkChanges, 300
	r.DB.Exec(fmt.Sprintf("INSERT INTO seat SELECT generate_series(1, %d)", large))
	r.DB.Exec(fmt.Sprintf("DO 'BEGIN FOR i IN 1..%d LOOP DELETE FROM seat WHERE id = i; COMMIT; END LOOP; END'", small))
	var (
		chunks []source.LogChunk
		count  int
	)
	enough := errors.New("enough")
	err := r.Log().ReadLog(t.Context(), r.Entities, origin, func(chunk source.LogChunk) (bool, error) {
		if len(chunk.Changes) > 0 {
			chunks = append(chunks, chunk)
		}
		assert.LessOrEqual(t, len(chunk.Changes), maxChunkChanges)
		count += len(chunk.Changes)
		if count == large+small {
			return false, enough
		}
		return false, nil
	})
	require.Equal(t, enough, err)
	assert.Less(t, len(chunks), small/2)

	awaitFreeSlot(r)
	err = r.Log().ReadLog(t.Context(), r.Entities, chunks[1].Through, func(chunk source.LogChunk) (bool, error) {
		if len(chunk.Changes) == 0 {
			return false, nil
		}
		assert.Equal(t, chunks[0].Changes[0], chunk.Changes[0], "a transaction that was read in part comes again whole")
		return false, enough
	})
	require.Equal(t, enough, err)
}

func TestWALConfirmsOnlyWhatIsDurableAndFollowsOtherTables(t *testing.T) {
	t.Parallel()
	r, origin := stoppedWALRig(t, testenv.Postgres(t))
	var (
		storing atomic.Bool
		stored  source.LogPosition
		seen    atomic.Uint64
	)
	stop := readInBackground(r, origin, func(chunk source.LogChunk) (bool, error) {
		seen.Store(uint64(chunk.Through.Offset))
		if !storing.Load() {
			return false, nil
		}
		stored = chunk.Through
		return true, nil
	})
	r.DB.Exec("CREATE TABLE other (id int)")
	end, err := r.Log().LogEnd(t.Context())
	require.NoError(t, err)
	testenv.Until(t, "the reader has passed the commit and has replied", func() bool {
		require.NoError(t, r.Log().NudgeLog(t.Context()))
		replied := "SELECT count(*) FROM pg_stat_replication WHERE write_lsn - '0/0' >= %d" +
			" AND pid = (SELECT active_pid" + fromOwnSlot + ")"
		return seen.Load() >= uint64(end) && r.DB.Text(fmt.Sprintf(replied, end)) == "1"
	})
	assert.LessOrEqual(t, confirmedOffset(r), origin.Offset)
	storing.Store(true)
	testenv.Until(t, "the slot has advanced", func() bool { return confirmedOffset(r) >= end })
	stop()
	awaitFreeSlot(r)
	assert.ErrorIs(t, readUntilFailure(r, origin), source.ErrLogLost)

	r.DB.Exec("INSERT INTO seat VALUES (1)")
	resumed := errors.New("resumed")
	err = r.Log().ReadLog(t.Context(), r.Entities, stored, func(source.LogChunk) (bool, error) { return false, resumed })
	assert.Equal(t, resumed, err)
}

func TestWALShowsAnAsynchronousCommit(t *testing.T) {
	t.Parallel()
	r := newWALRig(t, testenv.Postgres(t))
	r.Seat()
	r.DB.Exec("SET synchronous_commit = off")
	for id := range 5 {
		runWALSteps(r, walStep{fmt.Sprintf("INSERT INTO seat VALUES (%d)", id), fmt.Sprintf("insert seat %d", id)})
	}
}

func TestWALLossIsNoticed(t *testing.T) {
	t.Parallel()
	for name, sql := range map[string]string{
		"dropped slot":  "SELECT pg_drop_replication_slot(slot_name)" + fromOwnSlot,
		"advanced slot": "SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn())" + fromOwnSlot,
		"recreated slot": "SELECT pg_create_logical_replication_slot(slot_name, 'pgoutput') FROM " +
			"(SELECT slot_name, pg_drop_replication_slot(slot_name)" + fromOwnSlot + " OFFSET 0) dropped",
		"dropped publication": "DROP PUBLICATION tidings; INSERT INTO seat VALUES (2)",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, origin := stoppedWALRig(t, testenv.Postgres(t))
			r.DB.Exec("INSERT INTO seat VALUES (1)")
			otherTimeline := source.LogPosition{Offset: origin.Offset, Resume: origin.Resume + "0"}
			assert.ErrorIs(t, readUntilFailure(r, otherTimeline), source.ErrLogLost)
			r.DB.Exec(sql)
			assert.ErrorIs(t, readUntilFailure(r, origin), source.ErrLogLost)
		})
	}
}

func TestWALIsNotReadThroughPgBouncer(t *testing.T) {
	t.Parallel()
	r, origin := stoppedWALRig(t, testenv.Postgres(t))
	r.Source = r.Open(source.Options{URL: testenv.PgBouncer(t, r.DB), Hub: "edu"})
	r.DB.Exec("INSERT INTO seat VALUES (1)")
	passed := errors.New("passed")
	err := r.Log().ReadLog(t.Context(), r.Entities, origin, func(source.LogChunk) (bool, error) { return false, passed })
	if errors.Is(err, passed) {
		t.Skip("PgBouncer passes replication connections from version 1.23")
	}
	assert.ErrorContains(t, err, "let the source's URL name the server itself")
}

func TestWALReaderOutlastsASlowStoreAndAFrozenOneIsDropped(t *testing.T) {
	t.Parallel()
	slow, origin := stoppedWALRig(t, testenv.Postgres(t))
	saving, resume := make(chan struct{}, 1), make(chan struct{})
	stop := readInBackground(slow, origin, func(source.LogChunk) (bool, error) {
		signal(saving)
		<-resume
		return false, nil
	})
	slow.DB.Exec(fmt.Sprintf("INSERT INTO seat SELECT generate_series(1, %d)", 4*maxChunkChanges))
	<-saving

	frozen, origin := stoppedWALRig(t, testenv.Postgres(t))
	conn, err := frozen.Source.(*Source).startReplication(t.Context(), frozen.DB.Text("SELECT slot_name"+fromOwnSlot), origin.Offset)
	require.NoError(t, err)
	defer conn.close()
	assert.ErrorIs(t, readUntilFailure(frozen, origin), source.ErrLogBusy)
	awaitFreeSlot(frozen)

	assert.Equal(t, "t", slow.DB.Text("SELECT active"+fromOwnSlot))
	close(resume)
	stop()
}

func TestWALCommitThatWaitsForAStandbyIsNeitherShownNorReleased(t *testing.T) {
	t.Parallel()
	server := testenv.PrivatePostgres(t, "synchronous_commit=local", "max_slot_wal_keep_size=1MB")
	r, origin := stoppedWALRig(t, server.Database(t))
	r.DB.Exec("ALTER SYSTEM SET synchronous_standby_names = '*'")
	r.DB.Exec("SELECT pg_reload_conf()")
	r.DB.Exec("CHECKPOINT") // the checkpointer is what puts the setting in force
	fences := make(chan source.LogFence, 1)
	var nudged atomic.Uint64
	stop := readInBackground(r, origin, func(chunk source.LogChunk) (bool, error) {
		if len(chunk.Changes) > 0 {
			fences <- chunk.Fence
		}
		if chunk.Nudged {
			nudged.Store(uint64(chunk.Through.Offset))
		}
		return true, nil
	})
	app := r.DB.Session()
	committed := make(chan error, 1)
	go func() { committed <- app.Try("SET synchronous_commit = on; INSERT INTO seat VALUES (1)") }()
	fence := <-fences
	shown := func() (shown bool) {
		require.NoError(t, r.Source.Inspect(t.Context(), func(snap source.Snapshot) (err error) {
			shown, err = snap.(source.LogSnapshot).Shows(t.Context(), fence)
			return err
		}))
		return shown
	}
	for range 2 { // each turn takes a heartbeat, and so gives the reader a chance to confirm
		before := nudged.Load()
		require.NoError(t, r.Log().NudgeLog(t.Context()))
		testenv.Until(t, "the nudge has arrived", func() bool { return nudged.Load() > before })
		replied := fmt.Sprintf("SELECT count(*) FROM pg_stat_replication WHERE write_lsn - '0/0' >= %d", nudged.Load())
		testenv.Until(t, "the reader has replied", func() bool { return r.DB.Text(replied) == "1" })
	}
	assert.False(t, shown())
	assert.Empty(t, committed)

	r.DB.Exec("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
	require.NoError(t, <-committed)
	assert.True(t, shown())
	testenv.Until(t, "the slot has advanced", func() bool { return uint64(confirmedOffset(r)) >= nudged.Load() })
	assert.NotEqual(t, "sync", r.DB.Text("SELECT sync_state FROM pg_stat_replication"))
	stop()

	awaitFreeSlot(r)
	origin.Offset = confirmedOffset(r)
	testenv.Until(t, "the slot is invalidated", func() bool {
		r.DB.Exec("SELECT pg_logical_emit_message(true, 'filler', ''), pg_switch_wal(); CHECKPOINT")
		return r.DB.Text("SELECT wal_status"+fromOwnSlot) == "lost"
	})
	assert.ErrorIs(t, readUntilFailure(r, origin), source.ErrLogLost)
}

func TestWALReaderLetsTheServerStopAndNoticesAFrozenOne(t *testing.T) {
	t.Parallel()
	server := testenv.PrivatePostgres(t)
	r, origin := stoppedWALRig(t, server.Database(t))
	ended := make(chan error, 1)
	go func() { ended <- readUntilFailure(r, origin) }()
	testenv.Until(t, "the reader has the slot", func() bool { return r.DB.Text("SELECT active"+fromOwnSlot) == "t" })
	r.DB.Exec("INSERT INTO seat VALUES (1)")
	server.Restart()
	err := <-ended
	require.Error(t, err)
	assert.NotErrorIs(t, err, source.ErrLogLost)
	assert.NotErrorIs(t, err, context.DeadlineExceeded)
	assert.NotContains(t, server.Log(), "not properly shut down")

	r.Source = r.Open(source.Options{URL: r.DB.URL, Hub: "edu"})
	freeze := sync.OnceValue(server.Freeze)
	err = r.Log().ReadLog(t.Context(), r.Entities, origin, func(source.LogChunk) (bool, error) { return false, freeze() })
	require.NoError(t, server.Thaw())
	assert.ErrorContains(t, err, "the replication connection is silent")
}
