package hub_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/store"
)

// redefine saves a revision with other entities.
func (r *rig) redefine(defs ...config.Entity) {
	rev, err := r.site.Revisions().Latest(ctx)
	require.NoError(r.t, err)
	rev.Number++
	rev.Hub.Entities, rev.Entities = defs, nil
	for _, def := range defs {
		e, err := r.source.Describe(ctx, def)
		require.NoError(r.t, err)
		rev.Entities = append(rev.Entities, e)
	}
	require.NoError(r.t, r.site.Revisions().Save(ctx, store.SaveInput{Revision: rev}))
}

func TestLoggedBatchesGoOutAsTodaysDefinitionsAllow(t *testing.T) {
	t.Parallel()
	withOldValues := rooms
	withOldValues.Content = []string{"name"}
	r := newRig(t, hub.DefaultLimits, schools+"INSERT INTO room VALUES (1, 'Private')", pupils, withOldValues)
	r.after("UPDATE room SET name = 'Private too'; INSERT INTO pupil VALUES (1, 'Private')")
	published := r.head().Batch
	r.db.Exec("UPDATE room SET name = 'Private still'; UPDATE pupil SET name = 'Private still'")
	waiting, _ := r.log()

	r.redefine(config.Entity{Name: "room", Table: "room", Exclude: []string{"name"}})
	r.broker.packets = nil
	r.finish(waiting)
	_, err := r.Replay(ctx, published)
	require.NoError(t, err)

	require.Len(t, r.messages(), 2)
	for _, m := range r.messages() {
		require.Equal(t, "room", m.Entity)
		require.JSONEq(t, `{"id": 1}`, string(m.Entries[0].Data))
	}
	for _, packet := range r.broker.packets {
		require.NotContains(t, string(packet.Payload), "Private")
	}
}

func TestAnUnpublishableRecordLeavesItsFormerScope(t *testing.T) {
	t.Parallel()
	r := newRig(t, hub.DefaultLimits, schools+`
		INSERT INTO guardian VALUES (9, 'gu');
		INSERT INTO pupil VALUES (1, 'an', 'a', '1', 9), (2, 'bo', 'a', '2', 9)`, pupils, guardians)
	tooLarge := fmt.Sprintf("repeat('z', %d)", wire.MaxRecordBytes+1)

	require.Empty(t, r.after("UPDATE pupil SET name = "+tooLarge+" WHERE id = 1"), "it keeps its last state where it stays")
	require.Empty(t, r.after("UPDATE guardian SET name = "+tooLarge))
	require.ElementsMatch(t, []string{"leave pupil/a/1 1", "leave guardian/a/1 9", "leave guardian/a/2 9"},
		r.after("UPDATE pupil SET school = '3' WHERE id = 1"))
	require.ElementsMatch(t, []string{"insert pupil/a/3 1", "insert guardian/a/2 9", "insert guardian/a/3 9"},
		r.after("UPDATE pupil SET name = 'an' WHERE id = 1; UPDATE guardian SET name = 'gu'"))
	require.Contains(t, r.after("UPDATE pupil SET school = repeat('s', 2000) WHERE id = 2"), "leave pupil/a/2 2")
}
