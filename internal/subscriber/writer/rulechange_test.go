package writer_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
)

var copyAll = config.Rule{Entity: config.AllEntities, Create: true}

// followHub takes steps as a follower would, with the hub's current entities, until only stalled entities are behind.
func (r *rig) followHub(changes ...record) {
	if len(changes) > 0 {
		r.hub.commit(changes...)
	}
	for steps := 0; ; steps++ {
		require.Less(r.t, steps, 100, "the subscriber does not come to rest")
		var err error
		r.engine, err = r.engine.Current(ctx)
		require.NoError(r.t, err)
		r.sync()
		err = r.engine.Review(ctx, r.state())
		if errors.Is(err, target.ErrStale) {
			continue
		}
		require.NoError(r.t, err)
		if len(r.state().CatchingUp()) == 0 {
			return
		}
		_, err = r.engine.CatchUp(ctx, r.state())
		require.NoError(r.t, err)
	}
}

func desk(id int, name string) record {
	r := pupil(id, name, id)
	r.entity = "bench"
	return r
}

func TestAWildcardRuleLoadsANewEntityAloneAndKeepsAVanishedOnesRows(t *testing.T) {
	t.Parallel()
	r := newRig(t, openPostgres(t), copyPupil, copyAll)
	r.followHub(pupil(1, "an", 1), card(1, "red", 1))
	r.expect("card", "id,name", "1|red")
	r.sql.Exec("UPDATE pupil SET name = 'untouched'; UPDATE card SET name = 'untouched'")
	older := r.engine

	r.hub.reshape(schemaOf("bench"))
	r.hub.commit(desk(1, "oak"), desk(2, "elm"))
	r.sync() // the cursor passes the new entity's records
	r.followHub(pupil(2, "bo", 1))
	r.expect("bench", "id,name", "1|oak", "2|elm")
	r.expect("pupil", "id,name", "1|untouched", "2|bo")
	r.expect("card", "id,name", "1|untouched")
	require.True(t, r.state().Settled())
	require.Empty(t, r.state().Reloads, "a new entity adds nothing to the checkpoint")

	behind, err := older.State(ctx)
	require.NoError(t, err)
	require.ErrorIs(t, older.Reload(ctx, behind), target.ErrStale, "a process that has not seen the entity must not drop it")

	delete(r.hub.schemas, "bench")
	r.followHub(desk(1, "oak").deleted(), card(2, "blue", 1))
	r.expect("bench", "id,name", "1|oak", "2|elm")
	r.expect("card", "id,name", "1|untouched", "2|blue")

	r.hub.reshape(schemaOf("bench"))
	r.followHub()
	r.expect("bench", "id,name", "2|elm")
	r.expect("pupil", "id,name", "1|untouched", "2|bo")
}

func TestAWildcardRuleWithoutCreateStallsOnlyTheEntityWithoutATable(t *testing.T) {
	t.Parallel()
	r := newRig(t, openPostgres(t), copyPupil, config.Rule{Entity: config.AllEntities})
	delete(r.hub.schemas, "card")
	r.followHub(pupil(1, "an", 1))
	r.sql.Exec("UPDATE pupil SET name = 'untouched'")

	r.hub.reshape(schemaOf("card"))
	r.followHub(card(1, "red", 1), pupil(2, "bo", 1))
	require.Len(t, r.state().Stalled(), 1)
	require.Contains(t, r.state().Stalled()[0].Reason, "no table card")

	r.sql.Exec("CREATE TABLE card (id int PRIMARY KEY, name text, seat int, clubs jsonb)")
	r.followHub()
	r.expect("card", "id,name", "1|red")
	r.expect("pupil", "id,name", "1|untouched", "2|bo")
}

func TestAChangedRuleLoadsAndSweepsItsEntityAlone(t *testing.T) {
	t.Parallel()
	cards := keyed(rule("card", "locker", "id", "seat"), "id")
	r := loaded(t, []config.Rule{copyPupil, cards}, pupil(1, "an", 1), card(1, "red", 1), card(2, "blue", 2))
	r.sql.Exec("UPDATE pupil SET name = 'untouched'")

	r.changeRules(copyPupil, with(cards, func(r *config.Rule) { r.Where = "id == 2" }))
	r.followHub(pupil(2, "bo", 1))
	r.expect("locker", "id,seat", "2|2")
	r.expect("pupil", "id,name", "1|untouched", "2|bo")
	require.Equal(t, 1, r.state().GenerationOf("pupil"))
}

func TestARuleThatJoinsATableLoadsItsOtherWritersToo(t *testing.T) {
	t.Parallel()
	names := keyed(rule("pupil", "desk", "seat", "name"), "seat")
	benches := config.Rule{Entity: "bench", Create: true}
	r := newRig(t, openPostgres(t), names)
	r.hub.reshape(schemaOf("bench"))
	r.changeRules(names, benches)
	r.followHub(pupil(1, "an", 1), card(1, "red", 1), desk(1, "oak"))
	before := r.state()

	r.changeRules(names, benches, keyed(rule("card", "public.desk", "seat", "card=name"), "seat"))
	r.followHub()
	require.Equal(t, before.GenerationOf("bench"), r.state().GenerationOf("bench"))
	require.Greater(t, r.state().GenerationOf("pupil"), before.GenerationOf("pupil"))
	r.followHub(card(1, "red", 1).deleted())
	r.expect("desk", "seat,name", "1|an")
}

func TestALedgerWithOneFingerprintOpensWithoutALoad(t *testing.T) {
	t.Parallel()
	cards := keyed(rule("card", "locker", "id", "seat"), "id")
	r := loaded(t, []config.Rule{copyPupil}, pupil(1, "an", 1), card(1, "red", 1))
	s := r.state()
	checkpoint, err := r.Checkpoint(ctx, r.engine.Def.Name)
	require.NoError(t, err)
	tx, err := r.Begin(ctx, r.engine.Def.Name, s.Step)
	require.NoError(t, err)
	require.NoError(t, tx.Commit(ctx, []target.LedgerEntry{{Namespace: "rules", Key: "entities"}}, checkpoint.State))

	r.engine = writer.New(r.engine.Def, r.hub, r.Target)
	r.followHub()
	r.changeRules(copyPupil, cards)
	r.followHub()
	r.expect("locker", "id,seat", "1|1")
	require.Equal(t, s.Generation, r.state().GenerationOf("pupil"))
}

func TestTheCheckpointStaysSmallWhileManyEntitiesLoad(t *testing.T) {
	t.Parallel()
	r := newRig(t, openPostgres(t), copyAll)
	r.followHub(pupil(1, "an", 1))
	size := func() int {
		checkpoint, err := r.Checkpoint(ctx, r.engine.Def.Name)
		require.NoError(t, err)
		return len(checkpoint.State)
	}
	before := size()
	const added = 30
	for i := range added {
		r.hub.reshape(schemaOf(fmt.Sprint("t", i)))
	}
	var err error
	r.engine, err = r.engine.Current(ctx)
	require.NoError(t, err)
	r.sync()
	require.Len(t, r.state().CatchingUp(), added)
	require.Less(t, size(), before+300+added*len(`"t00",`))
	r.followHub()
	require.Less(t, size(), before+50)
}
