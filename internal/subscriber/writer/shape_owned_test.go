package writer_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
)

func TestShapeAUsersTableGetsTheStatementsForAWiderAndADroppedColumn(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	db.sql.Exec("CREATE TABLE kid (id int PRIMARY KEY, name varchar(3), note text NOT NULL)")
	r := shaped(t, db, ownedKid, madeCard)
	require.Empty(t, r.notes(), "the column was narrow from the start")

	r.migrate(kidShape("id", "name:text", "note"))
	r.migrate(kidShape("id", "name:text", "note:text"))
	require.Contains(t, r.notes(), "column name is narrower")
	r.runAdvice(r.state().Notes[0].Text)
	r.settle()
	require.Empty(t, r.notes())

	r.migrate(kidShape("id", "name:text"), "3|a_longer_name")
	r.expectStalled("no longer publishes", "pupil")
	r.runAdvice(r.state().Stalled()[0].Reason)
	r.settle()
	r.expect("kid", "id,name", "1|an", "2|bo", "3|a_longer_name")
	r.expectEqual()
}

func TestShapeATableThatIsHandedOverDuringAMigrationIsFilled(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	db.sql.Exec("CREATE TABLE kid (id int PRIMARY KEY, name text)")
	r := shaped(t, db, madeKid)
	_, notes, err := r.engine.ProbeWithNotes(ctx)
	require.NoError(t, err)
	require.True(t, notes[0].Differs)

	db.sql.Exec("COMMENT ON TABLE kid IS 'Made by tidings'")
	r.migrate(kidShape("id", "name:text", "note"))
	r.expect("kid", "id,note", "1|x", "2|y")
	r.expectEqual()
}

func TestShapeWithheldValuesInRowsThatTheLedgerForgotAreReported(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	db.sql.Exec("CREATE TABLE kid (id int PRIMARY KEY, name text, note text)")
	r := shaped(t, db, with(ownedKid, func(r *config.Rule) { r.Delete = config.DeleteIgnore }))
	r.publish("2")
	r.settle()
	require.NoError(t, r.engine.Reload(ctx, r.state()))
	r.settle()
	r.migrate(kidShape("id", "name", "-note"))
	r.expect("kid", "id,coalesce(note,'-')", "1|-", "2|y")
	require.Contains(t, r.notes(), "column note may keep values")

	db.sql.Exec("ALTER TABLE kid DROP note")
	r.settle()
	r.expectEqual()
}
