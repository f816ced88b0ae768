package writer_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestShapeAKeyMovesToANewColumn(t *testing.T) {
	onEngines(t, func(t *testing.T, db database) {
		r := shaped(t, db, madeKid)
		r.publish("3|cy|z")
		r.migrate(kidShape("num:bigint", "name", "note"), "1", "2|bo|y", "3|cy|z", "3000000000|di|w")
		r.expect("kid", "num,name", "2|bo", "3|cy", "3000000000|di")
		r.expectEqual()

		// The table has the next key's column, but no values in it, and those differ from the present key's.
		r.migrate(kidShape("num:bigint", "name", "note", "next:bigint"))
		r.migrate(kidShape("next:bigint", "name", "note"), "2", "3|bo|y", "4|cy|z", "3000000000")
		r.expect("kid", "next,name", "3|bo", "4|cy")
		r.migrate(kidShape("id=next:bigint", "name", "note"), "3", "4|cy|z")
		r.expect("kid", "id,name", "4|cy")
		require.Empty(t, r.state().Reloads)
		r.expectEqual()
	}, "mariadb")
}

func TestShapeAKeyIsSwappedWithAColumnThatStays(t *testing.T) {
	onEngines(t, func(t *testing.T, db database) {
		r := shaped(t, db, madeKid)
		r.migrate(kidShape("id", "name", "note", "wide:bigint"), "1|an|x|1", "2|bo|y|2")
		r.migrate(kidShape("id=wide:bigint", "name", "note", "old=id:integer"), "1|an|x|1", "2|bo|y|2", "3000000000|cy|z|0")
		r.expect("kid", "id,old", "1|1", "2|2", "3000000000|0")
		r.expectEqual()
	})
}

func TestShapeAKeyThatTheRowsLackStallsItsEntityUntilTheStatementIsRun(t *testing.T) {
	onEngines(t, func(t *testing.T, db database) {
		r := shaped(t, db, madeKid, madeCard)
		r.migrate(kidShape("num:bigint", "name", "note", "id:integer"), "1|an|x|7", "2|bo|y|8")
		r.follow(card(1, "red", 1))
		r.expect("badge", "id,name", "1|red")
		r.expectStalled("DROP TABLE", "pupil")
		r.runAdvice(r.state().Stalled()[0].Reason)
		r.settle()
		r.expect("kid", "num,id", "1|7", "2|8")
	})
}

func TestShapeAKeyInANewColumnGetsNoMadeUpValue(t *testing.T) {
	onEngines(t, func(t *testing.T, db database) {
		r := shaped(t, db, madeKid, madeCard)
		r.publish("2") // with one row, a made-up key is not a duplicate
		r.settle()
		r.migrate(kidShape("num:bigint", "name", "note", "id:integer"), "1|an|x|1")
		r.expectStalled("DROP TABLE", "pupil")
		r.expect("kid", "id,name", "1|an")
	}, "mariadb")
}
