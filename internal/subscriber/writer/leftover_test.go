package writer_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
)

var pupilsAtDesks = keyed(rule("pupil", "desk", "seat", "name"), "seat")

// offered returns the commands for the data that the engine's rules would leave behind.
func (r *rig) offered() (commands []string) {
	hub, err := r.hub.Hub(ctx)
	require.NoError(r.t, err)
	left, err := r.engine.NewLeftovers(ctx, hub)
	require.NoError(r.t, err)
	for _, l := range left {
		l.Subscriber = "s"
		commands = append(commands, l.Command())
	}
	return commands
}

func TestARuleThatComesBackRemovesTheRowsOfRecordsDeletedMeanwhile(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil}, pupil(1, "an", 11), pupil(2, "bo", 12), pupil(3, "cy", 13))
	r.hub.commit(pupil(3, "cy", 13).deleted()) // only the sweep under the other rule meets this one
	r.changeRules(pupilsAtDesks)
	r.sync()
	r.sync(pupil(1, "an", 11).deleted())
	r.expect("pupil", "id", "1", "2", "3")
	r.expect("desk", "seat", "12")

	r.changeRules(copyPupil)
	r.sync()
	r.expect("pupil", "id", "2")

	r.sync(pupil(2, "bo", 14))
	r.changeRules(pupilsAtDesks)
	r.sync()
	r.expect("desk", "seat", "14")
}

func TestPruneDeletesOnlyTheRowsThatAFormerRuleWrote(t *testing.T) {
	t.Parallel()
	cards := keyed(rule("card", "locker", "id", "seat"), "id")
	r := loaded(t, []config.Rule{copyPupil, cards}, pupil(1, "an", 11), card(1, "red", 11))
	r.sql.Exec(`INSERT INTO pupil (id) VALUES (9); INSERT INTO locker VALUES (9, 9)`)
	require.Empty(t, r.offered())
	require.ErrorContains(t, r.engine.Prune(ctx, "pupil", nil), "no rule has left rows")

	r.changeRules(pupilsAtDesks)
	require.Equal(t, []string{"tidings prune s locker", "tidings prune s pupil"}, r.offered())
	require.NoError(t, r.engine.Prune(ctx, "locker", nil))
	r.expect("locker", "id", "9")
	r.sync()
	require.Empty(t, r.offered(), "a later plan does not repeat the offer")
	require.NoError(t, r.engine.Prune(ctx, "pupil", nil))
	r.expect("pupil", "id", "9")
	r.expect("desk", "seat", "11")

	r.changeRules(copyPupil, cards)
	r.sync()
	r.expect("pupil", "id", "1", "9")
	r.expect("locker", "id", "1", "9")
}

func TestPruneEmptiesAColumnOfTheUsersTableInTheRowsThatWereWritten(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{keyed(rule("pupil", "pupil", "id", "name", "own=name"), "id")}, pupil(1, "an", 11))
	r.sql.Exec(`INSERT INTO pupil (id, own) VALUES (9, 'mine')`)
	r.changeRules(copyPupil)
	require.Equal(t, []string{"tidings prune s pupil own"}, r.offered())
	require.ErrorContains(t, r.engine.Prune(ctx, "pupil", []string{"name"}), "no longer fills")
	require.NoError(t, r.engine.Prune(ctx, "pupil", []string{"own"}))
	r.sync()
	r.expect("pupil", "id,coalesce(name,'-'),coalesce(own,'-')", "1|an|-", "9|-|mine")
}
