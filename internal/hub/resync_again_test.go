package hub_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// refill changes every room by way of a TRUNCATE, which is a change without a key.
func refill(rooms int, name string) string {
	return fmt.Sprintf("TRUNCATE room; INSERT INTO room SELECT generate_series(1, %d), '%s'", rooms, name)
}

func TestChangesThatKeepAskingForAResyncHoldUpNoBarrier(t *testing.T) {
	t.Parallel()
	limits := tiny
	limits.Changes, limits.Bytes = 100, 10_000
	r := newRig(t, limits, schools+refill(7, "first"), rooms)
	const batchesOfTwoPasses = 12
	for i := range 2 * batchesOfTwoPasses {
		r.db.Exec(refill(7, fmt.Sprint(i)))
		require.False(t, r.batch().Complete)
		require.Greater(t, r.entityState("room").Since, r.head().Batch-batchesOfTwoPasses, "a barrier waits for work as old as this")
	}
	r.drain()
	r.converged("room")
}

func TestAResyncThatChangesAskForWaitsForTheEntitysRest(t *testing.T) {
	t.Parallel()
	limits := tiny
	limits.Rest = 1_000_000_000
	r := newRig(t, limits, schools+refill(1, "first"), rooms)
	require.Equal(t, []string{"delete room 1"}, r.after("TRUNCATE room"), "a load is followed by no rest")
	require.Equal(t, []string{"insert room 2"}, r.after("INSERT INTO room VALUES (2, 'prompt')"))

	asked := r.head().Batch + 1
	for range 2 {
		r.db.Exec("TRUNCATE room")
		batch := r.batch()
		require.Zero(t, batch.Entries)
		require.False(t, batch.Complete)
	}
	require.False(t, r.head().HasPending, "no batch is due during the rest")
	require.Equal(t, asked, r.entityState("room").Since)

	r.storeDB.Exec("UPDATE tidings_store.entity SET rests_until = now()")
	require.True(t, r.head().HasPending)
	require.Equal(t, []string{"delete room 2"}, r.after("SELECT"))

	require.NoError(t, r.Resync(ctx, nil))
	require.True(t, r.batch().Complete, "an operator's resync does not wait")
}
