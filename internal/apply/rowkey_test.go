package apply_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/apply"
)

func TestARowOutlivesAnotherSpellingOfItsKey(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	db.sql.Exec("CREATE TABLE price (amount numeric(9, 2) PRIMARY KEY, seat int)")
	r := newRig(t, db, rule("pupil", "price", "amount=name", "seat"))
	r.sync(pupil(1, "1.0", 1))
	r.sync(pupil(1, "", 0).deleted(), pupil(2, "1.00", 2))
	r.expect("price", "amount,seat", "1.00|2")

	r.sync(pupil(3, "1", 3)) // as when a resync brings the new spelling a batch before the removal of the old
	r.sync(pupil(2, "", 0).deleted())
	r.expect("price", "amount,seat", "1.00|3")
	require.Empty(t, r.parked())

	r.sql.Exec("INSERT INTO price VALUES (2, 9)")
	findings, err := r.engine.Verify(ctx, apply.Verifying{})
	require.NoError(t, err)
	require.Equal(t, []apply.Difference{{Fault: apply.Foreign, Table: "price", Key: wire.Key{"2.00"}}}, findings.Differences)

	r.sync(pupil(3, "", 0).deleted())
	r.expect("price", "amount,seat", "2.00|9")
}
