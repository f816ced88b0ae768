package hub_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

const inAnHour = ", deliver_at => now() + interval '1 h'"

// backUp copies the tables that batches change, and returns what puts them back.
func (r *rig) backUp() (restore func()) {
	var save, back string
	for _, table := range []string{"batch", "message", "record", "held", "tip"} {
		save += "CREATE TABLE old_" + table + " AS TABLE tidings_store." + table + ";"
		back += "DELETE FROM tidings_store." + table + ";"
		back += "INSERT INTO tidings_store." + table + " OVERRIDING SYSTEM VALUE TABLE old_" + table + ";"
	}
	r.storeDB.Exec(save)
	return func() {
		r.storeDB.Exec(back + "UPDATE tidings_store.hub SET head = (SELECT max(number) FROM old_batch), released = DEFAULT")
		r.Hub, r.broker.packets = r.process(), nil
	}
}

func (r *rig) cancelAll(scope wire.Scope) {
	held, err := r.site.Events().Waiting(ctx, scope, 10)
	require.NoError(r.t, err)
	require.NotEmpty(r.t, held)
	for _, e := range held {
		require.NoError(r.t, r.CancelEvent(ctx, scope, e.ID))
	}
}

func TestARestoredStoreRecoversEventsAndCancellations(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, notices)
	r.after(emit("a", 0, "") + emit("a", 1, inAnHour) + emit("x", 8, inAnHour))
	restore := r.backUp()
	r.after(emit("a", 2, inAnHour) + emit("a", 3, "") + emit("x", 9, inAnHour))
	r.cancelAll("x")
	_, err := r.MoveChanges(ctx, time.Now().Add(time.Minute))
	require.NoError(t, err)
	restore()

	require.Equal(t, []string{"a 3", "a 4"}, r.events(emit("a", 4, ""), 0))
	held, err := r.site.Events().Waiting(ctx, "", 10)
	require.NoError(t, err)
	require.Len(t, held, 2)
	require.Equal(t, []string{"a 3", "a 4", "a 1", "a 2"}, r.events("SELECT", 2*time.Hour))
}

func TestACancellationOutlivesARestoreThatUndoesNoBatch(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, notices)
	r.after(emit("a", 1, inAnHour) + emit("x", 9, inAnHour))
	restore := r.backUp()
	r.cancelAll("x")
	restore()
	require.Equal(t, []string{"a 1"}, r.events("SELECT", 2*time.Hour))
}

func TestEventsWaitForTheRevisionThatNamesTheirEntity(t *testing.T) {
	t.Parallel()
	for name, savedDuringTheBatch := range map[string]bool{"after the batch": false, "during the batch": true} {
		r := newRig(t, tiny, schools, rooms)
		revision, err := r.site.Revisions().Latest(ctx)
		require.NoError(t, err)
		revision.Number++
		revision.Entities = append(revision.Entities, source.NewEventEntity(notices, "postgres"))
		require.NoError(t, r.source.Install(ctx, revision.Entities))
		r.db.Exec(emit("a", 1, "") + emit("a", 2, ""))
		_, err = r.Scan(ctx, r.head().Batch+1)
		require.NoError(t, err)
		if !savedDuringTheBatch {
			r.drain()
		}
		require.NoError(t, r.site.Revisions().Save(ctx, store.SaveInput{Revision: revision}))
		require.Equal(t, []string{"a 1", "a 2", "a 3"}, r.events(emit("a", 3, ""), 0), name)
	}
}
