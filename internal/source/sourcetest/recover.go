package sourcetest

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

func (r *Rig) emitAt(year string) string {
	return r.DB.Text(r.emit("notice", "", "{}", "'"+year+"-01-01 00:00:00"+r.Engine.UTC+"'", "NULL"))
}

// recovered returns the ids of the events that follow the origin of a store whose last position is given.
func (r *Rig) recovered(last source.Position) (ids []string) {
	r.T.Helper()
	for range 2 { // the first is thrown away
		var err error
		r.Position, err = source.Recover(r.T.Context(), r.Source, r.Entities, last)
		require.NoError(r.T, err)
	}
	for _, c := range r.Scan(100, nil).List {
		ids = append(ids, c.Key[0])
	}
	return ids
}

func (r *Rig) publish() {
	r.Changes()
	r.Notify()
}

func restoredStoreRecoversEvents(r *Rig) {
	r.DB.Exec("CREATE TABLE seat (id int PRIMARY KEY)")
	r.Apply(notice, config.Entity{Name: "seat"})
	r.emitAt("2999")
	r.DB.Exec(r.emitNow("", "{}"))
	slow := r.DB.Session()
	slow.Exec("BEGIN")
	late := slow.Text(r.emitNow("", "{}"))
	r.publish()
	backup := r.Position

	slow.Exec("COMMIT")
	r.DB.Exec("INSERT INTO seat VALUES (1)")
	archived := r.emitAt("2999")
	r.publish()
	assert.Equal(r.T, 4+r.inWorkTable(1), r.Archive())
	published := r.DB.Text(r.emitNow("", "{}"))
	r.publish()
	waiting := r.DB.Text(r.emitNow("", "{}"))

	for range 2 { // the same backup serves twice
		assert.Equal(r.T, []string{late, archived, published, waiting}, r.recovered(backup))
		r.Notify()
		assert.Positive(r.T, r.Archive())
	}
	assert.Empty(r.T, r.recovered(r.Position))
}

func lostStoreRecoversWaitingEvents(r *Rig) {
	r.Apply(notice)
	r.DB.Exec(r.emitNow("", "{}"))
	scheduled := r.emitAt("2999")
	merged := r.DB.Text(r.emit("notice", "", "{}", "NULL", "'fees'"))
	r.publish()
	assert.Equal(r.T, 3, r.Archive())
	unpublished := r.DB.Text(r.emitNow("", "{}"))
	r.Changes()
	assert.Zero(r.T, r.Backlog())
	assert.Equal(r.T, []string{scheduled, merged, unpublished}, r.recovered(nil))
}

func pruningKeepsWhatIsNotDue(r *Rig) {
	r.Apply(notice)
	ctx := r.T.Context()
	keeper := r.Source.(source.EventKeeper)
	backup := r.Position
	r.DB.Exec(r.emitNow("", `{"deliver_at":"2999-01-01T00:00:00.000000Z"}`))
	past, future, cancelled := r.emitAt("2001"), r.emitAt("2999"), r.emitAt("2999")
	r.publish()
	assert.Equal(r.T, 4, r.Archive())
	require.NoError(r.T, keeper.Cancel(ctx, r.Entities[0], cancelled, time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC)))

	deleted, err := r.Source.Prune(ctx, time.Now().Add(time.Hour), 100)
	require.NoError(r.T, err)
	assert.Equal(r.T, 2, deleted)
	assert.Equal(r.T, []string{future, cancelled}, r.recovered(backup))
	found, err := keeper.Cancelled(ctx, []string{past, future, cancelled})
	require.NoError(r.T, err)
	assert.Equal(r.T, []string{cancelled}, found)

	r.Notify()
	assert.Equal(r.T, 2, r.Archive())
	deleted, err = r.Source.Prune(ctx, time.Date(3000, 1, 1, 0, 0, 0, 0, time.UTC), 100)
	require.NoError(r.T, err)
	assert.Equal(r.T, 3, deleted)
}

func unknownEventsAreTaken(r *Rig) {
	r.Apply(notice)
	r.Entities = nil
	id := r.DB.Text(r.emitNow("", "{}"))
	assert.Equal(r.T, []string{"insert notice " + id}, r.Changes())
}
