package hub_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/postgres"
	"github.com/tidings/tidings/internal/store"
)

// newWALRig returns a hub that has changed to PostgreSQL's log capture. Nothing reads its log yet.
func newWALRig(t *testing.T, defs ...config.Entity) *rig {
	r := newRig(t, hub.DefaultLimits, schools, defs...)
	var err error
	r.source, err = postgres.New(source.Options{URL: r.db.URL, Hub: "edu", Capture: config.CaptureLog})
	require.NoError(t, err)
	t.Cleanup(r.source.Close)
	r.Hub = r.process()
	r.revise(func(next *store.SaveInput) {
		require.NoError(t, r.source.Install(ctx, next.Entities))
		origin, err := r.source.(source.LogReader).LogOrigin(ctx)
		require.NoError(t, err)
		next.Hub.Capture = config.CaptureLog
		next.LogOrigin = &origin
	})
	return r
}

func TestAHubOnTheWAL(t *testing.T) {
	t.Parallel()
	r := newWALRig(t, config.Entity{Name: "pupil", Table: "pupil", RVersion: "rversion"})
	stop := readLog(t, r.Hub)

	t.Log("an acknowledgement causes no entry and no further batches")
	require.Len(t, r.after(`INSERT INTO pupil (id, name) VALUES (1, 'Ann')`), 1)
	require.Equal(t, "1", r.db.Text(`SELECT rversion % 2 FROM pupil`))
	require.Empty(t, r.after(`SELECT`))
	require.Zero(t, r.due(instant))

	t.Log("a batch is complete under steady writes")
	var writer sync.WaitGroup
	var enough atomic.Bool
	writer.Go(func() {
		for id := 2; !enough.Load(); id++ {
			r.db.Exec(fmt.Sprintf(`INSERT INTO pupil (id, name) VALUES (%d, 'steady')`, id))
		}
	})
	r.awaitSpooled(20)
	r.drain()
	enough.Store(true)
	writer.Wait()
	r.drain()
	r.converged("pupil")

	t.Log("a new entity misses no change after its load")
	r.revise(func(next *store.SaveInput) {
		room, err := r.source.Describe(ctx, rooms)
		require.NoError(t, err)
		next.Hub.Entities = append(next.Hub.Entities, rooms)
		next.Entities = append(next.Entities, room)
		next.Resync = []source.Entity{room}
		require.NoError(t, r.source.Install(ctx, next.Entities))
	})
	r.batch()
	require.Len(t, r.after(`INSERT INTO room VALUES (1, 'Hall')`), 1)

	t.Log("a lost slot ends in a resync, seen from a process that does not read")
	stop()
	epoch := r.head().Epoch
	require.Eventually(t, func() bool {
		return r.db.Text(`SELECT count(pg_drop_replication_slot(slot_name)) FROM pg_replication_slots
			WHERE database = current_database() AND NOT active`) == "1"
	}, 20*time.Second, instant)
	readLog(t, r.process())
	require.Len(t, r.after(`UPDATE room SET name = 'Gym'`), 1)
	require.Equal(t, epoch, r.head().Epoch)
}
