package writer_test

import "testing"

func TestShapeAKeyInANewColumnGetsNoMadeUpValue(t *testing.T) {
	onEngines(t, func(t *testing.T, db database) {
		r := shaped(t, db, madeKid, madeCard)
		r.publish("2") // with one row, a made-up key is not a duplicate
		r.settle()
		r.migrate(kidShape("num:bigint", "name", "note"), "1|an|x")
		r.expectStalled("drop the table", "pupil")
		r.expect("kid", "id,name", "1|an")
	}, "mariadb")
}
