package writer_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidings/tidings/internal/config"
)

// Neither rule alone can insert a row.
var passRules = []config.Rule{rule("pupil", "pass", "seat", "name"), rule("card", "pass", "seat", "card=name")}

func TestThePartsOfARowAreInsertedTogetherWhenTheLastArrives(t *testing.T) {
	t.Parallel()
	r := loaded(t, passRules, pupil(1, "an", 1), card(7, "c1", 1), pupil(2, "bo", 2))
	r.expect("pass", "seat,name,card", "1|an|c1")
	require.Len(t, r.parked(), 1)

	require.Equal(t, 2, r.deliver(r.hub.commit(card(8, "c2", 2))...).Written)
	r.sync(pupil(1, "ann", 1))
	r.expect("pass", "seat,name,card", "1|ann|c1", "2|bo|c2")
	require.Empty(t, r.parked())
}

func TestOneBadPartHoldsUpTheOtherOnlyWhileThereIsNoRow(t *testing.T) {
	t.Parallel()
	r := loaded(t, passRules, pupil(1, "an", 1), card(7, "bad", 1))
	require.Len(t, r.parked(), 2)
	for _, p := range r.parked() {
		require.Contains(t, p.Reason, "pass_card_check")
	}
	r.sync(card(7, "c1", 1))
	r.expect("pass", "seat,name,card", "1|an|c1")

	r.sync(pupil(1, "bad", 1), card(7, "bad", 1))
	r.sync(pupil(1, "bo", 1))
	r.expect("pass", "seat,name,card", "1|bo|c1")
	require.Len(t, r.parked(), 1)
}

func TestARowThatNoPartWasWrittenToStaysTheTargetOwners(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	gone := []record{pupil(1, "", 0).deleted(), card(7, "", 0).deleted()}
	for name, c := range map[string]struct {
		history [][]record
		want    []string
	}{
		"one part":              {[][]record{{pupil(1, "bad", 1)}, gone}, []string{"1|theirs|own"}},
		"both at once":          {[][]record{{pupil(1, "bad", 1), card(7, "bad", 1)}, gone}, []string{"1|theirs|own"}},
		"one after the other":   {[][]record{{pupil(1, "bad", 1)}, {card(7, "bad", 1)}, gone[:1], gone[1:]}, []string{"1|theirs|own"}},
		"a part that moves":     {[][]record{{pupil(1, "bad", 1)}, {pupil(1, "bad", 2)}, gone}, []string{"1|theirs|own"}},
		"written in the end":    {[][]record{{pupil(1, "bad", 1)}, {pupil(1, "an", 1)}, gone}, nil},
		"one of two is written": {[][]record{{pupil(1, "bad", 1)}, {card(7, "c1", 1)}, gone}, nil},
	} {
		db.wipe()
		r := newRig(t, db, passRules...)
		r.sql.Exec("INSERT INTO pass VALUES (1, 'theirs', 'own')")
		for _, batch := range c.history {
			r.sync(batch...)
			_, _, err := r.engine.RetryAll(ctx)
			require.NoError(t, err)
		}
		require.ElementsMatch(t, c.want, r.rows("pass", "seat,name,card"), name)
		require.Empty(t, r.parked(), name)
	}
}

func TestTwoRulesOfOneRecordMayEachFillARequiredColumn(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{passRules[0], rule("pupil", "pass", "seat", "card=upper(name)")}, pupil(1, "an", 1))
	r.sync(pupil(1, "bo", 2))
	r.expect("pass", "seat,name,card", "2|bo|BO")
}

func TestJoinedRowsConvergeAfterAnyHistory(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	rapid.Check(t, func(t *rapid.T) {
		db.wipe()
		r := newRig(t, db, passRules...)
		for _, batch := range rapid.SliceOfN(rapid.SliceOfN(anyRecord("an", "bo", "bad"), 1, 6), 2, 8).Draw(t, "history") {
			r.sync(batch...)
		}
		for _, last := range rapid.Permutation([]record{
			pupil(1, "p1", 1), pupil(2, "p2", 2), pupil(3, "p3", 3), pupil(4, "", 0).deleted(),
			card(1, "c1", 2), card(2, "c2", 3), card(3, "c3", 1), card(4, "", 0).deleted(),
		}).Draw(t, "order") {
			r.sync(last)
		}
		_, left, err := r.engine.RetryAll(ctx)
		require.NoError(t, err)
		require.Zero(t, left, "%+v", r.parked())
		r.expect("pass", "seat,name,card", "1|p1|c3", "2|p2|c1", "3|p3|c2")
	})
}
