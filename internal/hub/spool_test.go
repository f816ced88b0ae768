package hub_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

const instant = 20 * time.Millisecond

func TestTwoReadersSpoolEachChangeOnce(t *testing.T) {
	t.Parallel()
	r, log := newScriptedRig(t, tiny)
	r.addRooms(log, 1, 10)
	readLog(t, r.process())
	readLog(t, r.process())
	r.awaitSpooled(10)
	require.Equal(t, 10, r.backlog())
	for _, b := range r.drain() {
		require.LessOrEqual(t, b.Changes, tiny.Changes)
		require.Equal(t, b.Changes, b.Entries)
	}
	r.converged("room")
	require.EqualValues(t, 10, r.head().Spooled)
	require.Zero(t, r.backlog())
	require.Zero(t, r.due(instant))
}

func TestAnInvisibleCommitIsKeptAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r, log := newScriptedRig(t, tiny)
	log.setInvisible("slow", true)
	for id := range tiny.Changes + 2 {
		log.write(chunkOf("slow", roomChange(source.Insert, 100+id, "")))
	}
	r.addRooms(log, 1, 1)
	readLog(t, r.Hub)
	r.awaitSpooled(7)
	for r.head().Unscanned > 0 {
		require.False(t, r.batch().Complete)
	}
	r.converged("room")
	r.storeDB.Exec(`UPDATE tidings_store.spool SET retry_at = 'infinity'`)
	r.head()
	require.Zero(t, r.due(instant), "no batch can take the kept chunks")

	r.db.Exec(`INSERT INTO room SELECT generate_series(100, 105), 'slow'`)
	log.setInvisible("slow", false)
	require.NotZero(t, r.due(time.Minute))
	r.drain()
	r.converged("room")
	require.False(t, r.head().HasSpooled())
}

func TestAChunkThatIsPartlyVisibleMakesACompleteBatch(t *testing.T) {
	t.Parallel()
	r, log := newScriptedRig(t, hub.DefaultLimits)
	readLog(t, r.Hub)
	r.addRooms(log, 1, 2)
	r.drain()

	log.setInvisible("mixed", true)
	r.db.Exec(`UPDATE room SET name = 'second' WHERE id = 1`)
	log.write(chunkOf("mixed", roomChange(source.Update, 1, "new"), roomChange(source.Update, 2, "new")))
	r.drain()
	r.converged("room")
	require.True(t, r.head().HasKept)

	seen := len(r.messages())
	r.db.Exec(`UPDATE room SET name = 'third'`)
	log.setInvisible("mixed", false)
	log.write(chunkOf("visible", roomChange(source.Update, 1, "second")))
	r.drain()
	entries := r.messages()[seen].Entries
	require.Len(t, entries, 2)
	require.JSONEq(t, `{"name": "second"}`, string(entries[0].Old))
	require.JSONEq(t, `{"name": "new"}`, string(entries[1].Old))
}

func TestNothingIsUpToDateWhileTheLogIsUnread(t *testing.T) {
	t.Parallel()
	r, log := newScriptedRig(t, hub.DefaultLimits)
	log.write(source.LogChunk{})
	require.NotZero(t, r.backlog())
	require.False(t, r.batch().Complete)
	waiting, stop := context.WithTimeout(ctx, 10*instant)
	defer stop()
	_, err := r.Barrier(waiting, nil)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	readLog(t, r.process())
	require.NotZero(t, r.due(time.Minute), "consumers wait for a complete batch")
	r.drain()
	require.Zero(t, r.due(instant))
	_, err = r.Barrier(ctx, nil)
	require.NoError(t, err)
}

func TestALostLogIsResyncedInTheSameEpoch(t *testing.T) {
	t.Parallel()
	r, log := newScriptedRig(t, hub.DefaultLimits)
	epoch := r.head().Epoch
	log.setInvisible("of the old server", true)
	log.write(chunkOf("of the old server", roomChange(source.Insert, 9, "")))
	stop := readLog(t, r.Hub)
	r.awaitSpooled(1)
	stop()

	r.addRooms(log, 1, 3)
	log.purge()
	readLog(t, r.Hub)
	r.drain()
	r.converged("room")
	require.Equal(t, epoch, r.head().Epoch)
	require.False(t, r.head().HasSpooled())
}

func TestARestoreEmptiesTheSpoolAndTakesANewOrigin(t *testing.T) {
	t.Parallel()
	r, log := newScriptedRig(t, hub.DefaultLimits)
	before := r.head()
	log.setInvisible("undone", true)
	log.write(chunkOf("undone", roomChange(source.Insert, 9, "")))
	readLog(t, r.Hub)
	r.awaitSpooled(1)

	r.db.Exec(`INSERT INTO room VALUES (1, 'restored')`)
	log.rewound = true
	r.drain()
	r.converged("room")
	require.NotEqual(t, before.Epoch, r.head().Epoch)
	require.NotEqual(t, before.ReaderRun, r.head().ReaderRun)
	require.False(t, r.head().HasSpooled())
}

func TestARevisionFencesTheReader(t *testing.T) {
	t.Parallel()
	r, _ := newScriptedRig(t, hub.DefaultLimits)
	before, err := r.site.Spool().Reader(ctx)
	require.NoError(t, err)
	before, err = r.site.Spool().Save(ctx, before, source.LogChunk{Through: source.LogPosition{Offset: 1 << 63, Resume: "here"}})
	require.NoError(t, err)

	r.revise(func(*store.SaveInput) {})
	_, err = r.site.Spool().Save(ctx, before, source.LogChunk{})
	require.ErrorIs(t, err, store.ErrReaderReplaced)
	after, err := r.site.Spool().Reader(ctx)
	require.NoError(t, err)
	require.Equal(t, before.Position, after.Position)
}

func TestAChangeToTriggersDrainsTheSpoolAndTheUnreadLog(t *testing.T) {
	t.Parallel()
	r, log := newScriptedRig(t, hub.DefaultLimits)
	r.addRooms(log, 1, 2)
	stop := readLog(t, r.Hub)
	r.awaitSpooled(2)
	stop()
	r.addRooms(log, 3, 4)

	r.revise(func(next *store.SaveInput) { next.Hub.Capture = config.CaptureTriggers })
	r.drain()
	r.converged("room")
	require.False(t, r.head().HasSpooled())
	require.Zero(t, r.backlog())
}
