package writer_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
)

func TestAStepTakenTwiceChangesNothing(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil}, pupil(1, "an", 1))
	before := r.state()
	require.Equal(t, writer.Result{Written: 1, Removed: 1}, r.deliver(r.hub.commit(pupil(2, "bo", 1), pupil(1, "", 0).deleted())...))
	_, err := r.engine.Apply(ctx, before, wire.Delivery{Messages: r.hub.commit(pupil(3, "cy", 1))})
	require.ErrorIs(t, err, target.ErrStale)
	r.expect("pupil", "id,name", "2|bo")
}

func TestAFirstLoadKeepsTheOwnersRowsAndColumns(t *testing.T) {
	t.Parallel()
	r := newRig(t, openPostgres(t), copyPupil)
	r.sql.Exec("INSERT INTO pupil (id, name, own) VALUES (1, 'old', 'kept'), (9, 'theirs', 'kept')")
	r.sync(pupil(1, "an", 1))
	r.hub.restore(pupil(1, "bo", 1))
	r.sync()
	r.expect("pupil", "id,name,own", "1|bo|kept", "9|theirs|kept")
}

func TestRemovalFollowsTheRulesKindOfDelete(t *testing.T) {
	t.Parallel()
	active := rule("pupil", "pupil", "id", "name", "active=true")
	for mode, want := range map[config.Deletion][]string{config.DeleteHard: nil, config.DeleteSoft: {"1|an|false"},
		config.DeleteIgnore: {"1|an|true"}} {
		def := with(active, func(r *config.Rule) { r.Delete = mode })
		if mode == config.DeleteSoft {
			def = soft(def)
		}
		r := loaded(t, []config.Rule{def}, pupil(1, "an", 1))
		r.sync(pupil(1, "", 0).deleted())
		r.expect("pupil", "id,name,active", want...)
		r.sync(pupil(1, "back", 1))
		r.expect("pupil", "id,name,active", "1|back|true")
	}
}

func TestARefusedRecordIsParkedUntilTheTargetTakesIt(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil}, pupil(1, "an", 1))
	r.sync(pupil(1, "bad", 1), pupil(2, "bo", 1))
	r.expect("pupil", "id,name", "1|an", "2|bo")
	first := r.parked()
	require.Len(t, first, 1)
	require.Equal(t, wire.Key{"1"}, first[0].Key)
	require.Contains(t, first[0].Reason, "polite")
	require.False(t, r.state().Retry.At.IsZero(), "a retry is scheduled")

	for _, pause := range []int{4, 8} {
		before, left, err := r.engine.RetryAll(ctx)
		require.NoError(t, err)
		require.Equal(t, []int{1, 1}, []int{before, left})
		for r.state().Retry.Pause < pause {
			_, err = r.engine.Retry(ctx, r.state())
			require.NoError(t, err)
		}
		require.Equal(t, pause, r.state().Retry.Pause)
	}
	require.Equal(t, first, r.parked(), "a retry keeps the time of parking")
	trail, err := r.engine.Trace(ctx, "pupil", wire.Key{"1"})
	require.NoError(t, err)
	require.Equal(t, &first[0], trail.Parked)

	r.sql.Exec("ALTER TABLE pupil DROP CONSTRAINT polite")
	_, left, err := r.engine.RetryAll(ctx)
	require.NoError(t, err)
	require.Zero(t, left)
	r.expect("pupil", "id,name", "1|bad", "2|bo")
	require.Zero(t, r.state().Retry)
}

func TestParkedRecordsAreCountedWhenOnlyTheirEntriesSurviveACrash(t *testing.T) {
	t.Parallel()
	r := newRig(t, openLoose(t), copyPupil)
	r.sync(pupil(1, "an", 1))
	r.sql.Exec(`CREATE TABLE earlier AS TABLE tidings_target.checkpoint`)
	r.sync(pupil(2, "bad", 1), pupil(3, "bad", 1))
	r.sql.Exec(`UPDATE tidings_target.checkpoint c SET state = e.state FROM earlier e WHERE e.subscriber = c.subscriber`)
	require.Zero(t, r.state().Parked)

	r.sync()
	require.Positive(t, r.state().Parked)
	require.False(t, r.state().Retry.At.IsZero(), "a retry is scheduled")
	_, err := r.engine.Retry(ctx, r.state())
	require.NoError(t, err)
	require.Len(t, r.parked(), 2)
}

func TestAParkedEventThatIsGivenUpKeepsWhatItDelivered(t *testing.T) {
	t.Parallel()
	r := newRig(t, openPostgres(t), copyPupil)
	r.hub.reshape(wire.Schema{Entity: "notice", Events: true, Key: []string{"id"}, Columns: []wire.Column{
		{Name: "id", Kind: wire.Int}, {Name: "scope", Kind: wire.Text}, {Name: "data", Kind: wire.JSON},
	}}.Identified())
	rules := []config.Rule{rule("notice", "locker", "id"), rule("notice", "pupil", "id", "name=data.name")}
	r.changeRules(rules...)
	r.sync()
	r.deliver(r.hub.message(record{ID: 1, Name: "bad", entity: "notice"}, "a", wire.Event, 1, 1))
	require.Len(t, r.parked(), 1)

	rules[0].Where = "id != 1"
	rules[1].Where = "id != 1"
	r.changeRules(rules...)
	r.sync()
	require.Empty(t, r.parked())
	r.expect("locker", "id", "1")
}

func TestRetriesHoldUpARateLimitedServiceOnlyBriefly(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil}, pupil(1, "bad", 1), pupil(2, "bad", 1), pupil(3, "bad", 1))
	r.engine.Def.Webhook = &config.Webhook{Rate: "20/m"}
	var tried []int
	for len(tried) < 3 {
		result, err := r.engine.Retry(ctx, r.state())
		require.NoError(t, err)
		tried = append(tried, result.Parked)
	}
	require.Equal(t, []int{0, 2, 1}, tried, "the first step finds no conflicts")
}

func TestANewerVersionSupersedesAParkedOne(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil})
	refused := r.hub.commit(pupil(1, "bad", 1), pupil(2, "bad", 1))
	r.sync()
	r.sync(pupil(1, "an", 1), pupil(2, "", 0).deleted())
	require.Zero(t, r.deliver(refused...))
	require.Empty(t, r.parked())
	r.expect("pupil", "id,name", "1|an")
}

func TestARowThatARecordFailedToTakeIsNotItsToDelete(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		rule config.Rule
		key  string
	}{{copyPupil, "id"}, {pupilDesk, "seat"}} {
		r := newRig(t, openPostgres(t), c.rule)
		r.sql.Exec("INSERT INTO " + c.rule.Table + " VALUES (1, 'theirs')")
		r.sync(pupil(1, "bad", 1))
		r.sync(pupil(1, "", 0).deleted())
		r.expect(c.rule.Table, c.key+",name", "1|theirs")
	}
}

func TestConstraintsAcrossDeliveriesNeedNoOperator(t *testing.T) {
	t.Parallel()
	r := newRig(t, openPostgres(t), rule("pupil", "org", "id", "up=seat"), rule("card", "locker", "id", "seat"))
	r.hub.pageSize = 1
	r.sync(pupil(1, "", 2), pupil(2, "", 3), pupil(3, "", 4), pupil(4, "", 4), card(1, "", 1), card(2, "", 2)) // children come first
	r.expect("org", "id,up", "1|2", "2|3", "3|4", "4|4")

	r.sync(pupil(3, "", 0).deleted(), card(1, "", 2))
	require.Len(t, r.parked(), 2)
	r.sync(pupil(2, "", 4), card(2, "", 1))
	r.expect("org", "id,up", "1|2", "2|4", "4|4")
	r.expect("locker", "id,seat", "1|2", "2|1")
	require.Empty(t, r.parked())
}

func TestAMissingTableStallsAndParksNothing(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil}, pupil(1, "an", 1))
	r.sql.Exec("ALTER TABLE pupil RENAME TO away")
	r.hub.commit(pupil(2, "bo", 1))
	for range 2 {
		_, err := r.step()
		require.ErrorContains(t, err, "pupil")
	}
	require.Empty(t, r.parked())
	r.sql.Exec("ALTER TABLE away RENAME TO pupil")
	r.sync()
	r.expect("pupil", "id,name", "1|an", "2|bo")
}

func TestATableThatIsMadeAgainGetsItsRowsBack(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{with(rule("pupil", "made", "id", "name"), func(r *config.Rule) { r.Create = true })}, pupil(1, "an", 1))
	r.sql.Exec("DROP TABLE made")
	r.hub.commit(pupil(2, "bo", 1))
	_, err := r.step()
	require.ErrorIs(t, err, target.ErrNoTable)
	r.sync()
	r.expect("made", "id,name", "1|an", "2|bo")
}

func TestAChangedRuleRewritesRowsAndRemovesThoseItNoLongerMakes(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil}, pupil(1, "an", 1), pupil(2, "bo", 2), pupil(3, "cy", 3))
	r.changeRules(with(copyPupil, func(r *config.Rule) { r.Description = "says nothing of rows" }))
	require.False(t, r.state().Outdated)

	r.changeRules(with(rule("pupil", "pupil", "id=id + 1", "name=upper(name)"), func(r *config.Rule) { r.Where = "seat < 3" }))
	r.hub.pageSize = 1
	r.sync()
	r.expect("pupil", "id,name", "2|AN", "3|BO")
	require.Empty(t, r.parked())
}

func TestAnEntityMayChangeItsShapeUnderARunningSubscriber(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil}, pupil(1, "an", 1))
	r.hub.commit(pupil(2, "bo", 1))
	r.hub.reshape(schemaOf("pupil", wire.Column{Name: "added", Kind: wire.Text, Type: "text"}))
	r.sync(pupil(3, "cy", 1))
	r.expect("pupil", "id,name", "1|an", "2|bo", "3|cy")
}

func TestAKeyPastTheLimitIsParked(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{rule("pupil", "member", "id", "club=name")}, pupil(1, strings.Repeat("x", 3000), 1), pupil(2, "go", 1))
	r.expect("member", "id,club", "2|go")
	require.Contains(t, r.parked()[0].Reason, "something shorter")
}

func TestACrashInTheFirstPageOfALoadOrphansNoRow(t *testing.T) {
	t.Parallel()
	r := newRig(t, openLoose(t), copyPupil)
	r.hub.commit(pupil(1, "an", 1), pupil(2, "bo", 1))
	require.NoError(t, r.engine.Reload(ctx, r.state()))
	r.Target.(*loose).crash = true
	_, err := r.step()
	require.ErrorIs(t, err, errCrash)
	r.sync(pupil(1, "", 0).deleted())
	r.expect("pupil", "id,name", "2|bo")
}

func TestWrongRulesAreAllNamed(t *testing.T) {
	t.Parallel()
	h := newHub()
	described, _ := h.Hub(ctx)
	_, err := writer.New(config.Subscriber{Name: "s", Rules: []config.Rule{
		copyPupil, rule("ghost", "pupil", "id"), rule("pupil", "nowhere", "id"), soft(copyPupil),
		rule("card", "locker", "id", "seat"), keyed(rule("pupil", "locker", "seat"), "seat"),
		with(rule("pupil", "1259", "id"), func(r *config.Rule) { r.Create = true }),
	}}, h, openPostgres(t).Target).Plan(ctx, described)
	for _, want := range []string{`rule 2: hub edu offers no entity "ghost"`, "rule 3: the target has no table nowhere",
		"rule 4: an earlier rule for pupil deletes", "rule 6: an earlier rule keys",
		`rule 7: "1259" is not a table's name`} {
		require.ErrorContains(t, err, want)
	}
}
