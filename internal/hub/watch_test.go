package hub_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/testing/testenv"
)

const (
	twoRooms   = schools + "INSERT INTO room VALUES (1, 'a'), (2, 'b')"
	rewriteAll = "ALTER TABLE room ALTER name TYPE text USING name || '!'"
)

func TestABarrierIncludesWhatTriggersMissed(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, twoRooms, rooms, pupils)
	require.NoError(t, r.Look(ctx))
	require.False(t, r.head().HasPending, "the first load has its stamp")

	r.db.Exec(rewriteAll)
	answer := make(chan error, 1)
	go func() {
		_, err := r.process().Barrier(ctx, []string{"room"})
		answer <- err
	}()
	testenv.Until(t, "the barrier queues a resync", func() bool { return r.entityState("room").Loading })
	require.False(t, r.entityState("pupil").Loading)
	require.Empty(t, answer)
	r.drain()
	require.NoError(t, <-answer)
	r.converged("room")
	require.NoError(t, r.Look(ctx))
	require.False(t, r.head().HasPending, "another process's look is not repeated")
}

func TestAFaultStallsItsEntityUntilItGoes(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, twoRooms, rooms, pupils)
	r.db.Exec("ALTER TABLE room DISABLE TRIGGER USER; DELETE FROM room WHERE id = 1")
	_, err := r.Barrier(ctx, []string{"pupil", "room"})
	var stalled *wire.StalledError
	require.ErrorAs(t, err, &stalled)
	require.Equal(t, "room", stalled.Entity)
	require.Contains(t, stalled.Reason, "is disabled")
	require.Equal(t, stalled.Reason, r.entityState("room").Broken)
	require.False(t, r.head().HasPending)
	_, err = r.Barrier(ctx, []string{"pupil"})
	require.NoError(t, err)

	r.db.Exec("ALTER TABLE room ENABLE TRIGGER USER")
	require.NoError(t, r.Look(ctx))
	require.Empty(t, r.entityState("room").Broken)
	r.drain()
	r.converged("room")
}

func TestAResyncAfterARepairServesTheWatchToo(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, twoRooms, rooms)
	r.db.Exec("ALTER TABLE room DISABLE TRIGGER USER")
	require.NoError(t, r.Look(ctx))
	r.db.Exec("ALTER TABLE room ENABLE TRIGGER USER")
	require.NoError(t, r.Resync(ctx, nil))
	r.drain()
	require.Empty(t, r.entityState("room").Broken)
	require.NoError(t, r.Look(ctx))
	require.False(t, r.head().HasPending)
}

func TestABarrierNamesAnEntityThatCannotBeRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, twoRooms, rooms)
	r.db.Exec("ALTER TABLE room DROP name")
	require.NoError(t, r.Look(ctx))
	r.batch()
	_, err := r.Barrier(ctx, []string{"room"})
	var stalled *wire.StalledError
	require.ErrorAs(t, err, &stalled)
	require.Contains(t, stalled.Reason, "name")
}

func TestAnEntityWithoutAStampIsResyncedInItsEpoch(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, twoRooms, rooms)
	epoch := r.head().Epoch
	r.storeDB.Exec("DELETE FROM tidings_store.stamp")
	r.db.Exec("ALTER TABLE room ALTER name TYPE text USING replace(name, 'b', 'c')")
	require.NoError(t, r.Look(ctx))
	require.Equal(t, []string{"update room 2"}, r.after("SELECT"))
	require.Equal(t, epoch, r.head().Epoch)
}

func TestAnOvertakenLookSavesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, twoRooms, rooms)
	before, err := r.site.Entities().StampDigests(ctx)
	require.NoError(t, err)
	r.db.Exec("ALTER TABLE room DISABLE TRIGGER USER")
	require.NoError(t, r.Look(ctx))
	_, err = r.site.Entities().SaveStamps(ctx, store.StampUpdate{Revision: 1, Before: before, Changed: map[string]source.Stamp{"room": {}}})
	require.ErrorIs(t, err, store.ErrStaleStamps)
	require.True(t, r.entityState("room").Uncaptured)
}

func TestAResyncQueuedDuringABatchStartsOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools+"INSERT INTO room SELECT i, 'a' FROM generate_series(1, 9) i", rooms)
	r.db.Exec("INSERT INTO tidings.change (type, entity) VALUES (3, 'room')") // stands for every record
	number := r.head().Batch + 1
	_, err := r.Scan(ctx, number)
	require.NoError(t, err)
	r.db.Exec(rewriteAll)
	require.NoError(t, r.Look(ctx))
	_, err = r.Transform(ctx, number)
	require.NoError(t, err)
	r.finish(number)
	require.Empty(t, r.storeDB.Text("SELECT convert_from(body, 'UTF8') FROM tidings_store.pending WHERE resync"))
	r.drain()
	r.converged("room")
}
