package postgres_test

import (
	"testing"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target/targettest"
)

func TestCreatedTypesFromMySQL(t *testing.T) {
	t.Parallel()
	from := func(typ string, kind wire.Kind, created string, ascending ...string) targettest.Created {
		return targettest.Created{Engine: "mysql", From: typ, Kind: kind, Type: created, Ascending: ascending}
	}
	targettest.RunCreated(t, engine, []targettest.Created{
		from("tinyint(3) unsigned", wire.Int, "smallint", "0", "255"),
		from("smallint(5) unsigned", wire.Int, "integer", "0", "65535"),
		from("int(11)", wire.Int, "integer", "-2147483648"),
		from("int unsigned", wire.BigInt, "bigint", "4294967295"),
		from("bit(64)", wire.BigInt, "numeric(20,0)", "18446744073709551615"),
		from("decimal(5,2)", wire.Decimal, "numeric(5,2)", "9.99", "11.99"),
		from("float", wire.Float, "real", "1.1", "3.4028235e+38"),
		from("char(2)", wire.Text, "character varying(2)", "a"),
		from("varchar(0)", wire.Text, "text", ""),
		from("time(1)", wire.Time, "interval", "-838:59:59", "-00:00:00.5", "99:00:00", "838:59:59"),
		from("datetime(3)", wire.Timestamp, "timestamp(3) without time zone", "2024-03-05T08:00:00.123"),
		from("timestamp", wire.Instant, "timestamp(0) with time zone", "2024-03-05T08:00:00Z"),
	})
}
