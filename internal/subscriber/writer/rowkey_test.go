package writer_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/subscriber/writer"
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
	findings, err := r.engine.Verify(ctx, writer.VerifyOptions{})
	require.NoError(t, err)
	require.Equal(t, []writer.Difference{{Fault: writer.Foreign, Table: "price", Key: wire.Key{"2.00"}}}, findings.Differences)

	r.sync(pupil(3, "", 0).deleted())
	r.expect("price", "amount,seat", "2.00|9")
}

func TestEveryKindOfKeyOutlivesAnotherSpelling(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	db.sql.Exec("CREATE EXTENSION citext; CREATE DOMAIN login AS citext")
	for n, c := range []struct{ typ, first, second string }{
		{"interval", "1 day", "24:00:00"}, {"interval", "1 day", "1 days"}, {"interval(0)", "1.0 s", "00:00:01"},
		{"jsonb", `{"a": 1.0}`, `{"a": 1.00}`}, {"jsonb", `{"a":1,"b":2}`, `{"b": 2, "a": 1}`},
		{"numeric[]", "{1.0}", "{1.00}"}, {"numeric(4,2)[]", "{1.0}", "{1}"}, {"numrange", "[1.0,2)", "[1,2)"},
		{"int4range", "[1,2]", "[1,3)"}, {"inet", "::0001", "::1"}, {"citext", "wu", "WU"}, {"login", "wu", "WU"},
		{"float8", "0", "-0"}, {"boolean", "t", "1"}, {"char(4)", "a", "a "}, {"time", "08:00", "08:00:00.0"},
		{"date", "20240305", "2024-03-05"}, {"timestamptz", "2024-03-05T08:00:00+08:00", "2024-03-05 00:00"},
		{"uuid", "A0EEBC999C0B4EF8BB6D6BB9BD380A11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
	} {
		t.Run(c.typ+" "+c.second, func(t *testing.T) {
			table := fmt.Sprint("spelt", n)
			db.sql.Exec(fmt.Sprintf("CREATE TABLE %s (k %s PRIMARY KEY, seat int)", table, c.typ))
			r := newRig(t, db, rule("pupil", table, "k=name", "seat"))
			r.sync(pupil(1, c.first, 1))
			r.sync(pupil(1, c.second, 2))
			r.expect(table, "seat", "2")
			r.sync(pupil(1, "", 0).deleted(), pupil(2, c.first, 3))
			r.expect(table, "seat", "3")
			r.sync(pupil(3, c.second, 4))
			r.sync(pupil(2, "", 0).deleted())
			r.expect(table, "seat", "4")
			require.Empty(t, r.parked())
			r.sync(pupil(3, "", 0).deleted())
			r.expect(table, "seat")
		})
	}
}

func TestAKeyThatTheTargetCannotReadIsParked(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	db.sql.Exec("CREATE TABLE span (k interval(0) PRIMARY KEY, seat int)")
	r := newRig(t, db, rule("pupil", "span", "k=name", "seat"))
	r.sync(pupil(1, "1 s", 1), pupil(2, "soon", 2), pupil(3, "1.2 s", 3))
	require.Len(t, r.parked(), 2)
	r.sync(pupil(2, "", 0).deleted(), pupil(3, "", 0).deleted())
	require.Empty(t, r.parked())
	r.expect("span", "seat", "1")
}
