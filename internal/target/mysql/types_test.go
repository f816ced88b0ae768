package mysql_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target/targettest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

const refused = targettest.Refused

func value(typ string, kind wire.Kind, text, holds string, read ...string) targettest.Value {
	return targettest.Value{Type: typ, Kind: kind, Text: text, Holds: holds, Read: strings.Join(read, "")}
}

func TestTypes(t *testing.T) {
	onBoth(t, func(t *testing.T, e targettest.SQLEngine) {
		targettest.RunValues(t, e, "", []targettest.Value{
			value("tinyint(1)", wire.Bool, "true", "1"),
			value("tinyint", wire.Int, "128", refused),
			value("bigint unsigned", wire.BigInt, "18446744073709551615", "18446744073709551615"),
			value("int unsigned", wire.Int, "-1", refused),
			value("bit(64)", wire.BigInt, "18446744073709551615", "FFFFFFFFFFFFFFFF", "HEX(v)"),
			value("bit(1)", wire.Bool, "true", "1", "v + 0"),
			value("year", wire.Int, "24", refused),
			value("year", wire.Int, "2024", "2024"),
			value("float", wire.Float, "1.2345678", "1", "ABS(v - 1.2345678) < 1e-7"),
			value("float", wire.Float, "0.123456789012", refused),
			value("double(5,2)", wire.Float, "1.005", refused),
			value("double(5,2)", wire.Float, "1.01", "1.01"),
			value("decimal(40,12)", wire.Decimal, "77777777777777777777.000000000003", "77777777777777777777.000000000003"),
			value("datetime", wire.Instant, "2024-03-05T00:00:00.5Z", refused),
			value("datetime(3)", wire.Text, "2024-03-05T08:00:00.5+08:00", "2024-03-05 00:00:00.500"),
			value("timestamp(6)", wire.Instant, "2024-03-05T00:00:00.000123Z", "1709596800.000123", "UNIX_TIMESTAMP(v)"),
			value("timestamp", wire.Instant, "1960-01-01T00:00:00Z", refused),
			value("time", wire.Time, "-838:59:59", "-838:59:59"),
			value("time", wire.Time, "900:00:00", refused),
			value("time(1)", wire.Time, "08:00:00.25", refused),
			value("char(3)", wire.Text, "a ", refused),
			value("tinytext CHARACTER SET utf8mb4", wire.Text, strings.Repeat("学", 85)+" ", refused),
			value("varchar(9) CHARACTER SET utf8mb3", wire.Text, "𠮷", refused),
			value("varchar(9) CHARACTER SET gbk", wire.Text, "王喆", "王喆"),
			value("varchar(9) CHARACTER SET latin1", wire.Text, "王", refused),
			value("enum('a','it''s','2')", wire.Text, "it's", "it's"),
			value("enum('a','it''s','2')", wire.Int, "2", "2"),
			value("enum('a','b')", wire.Text, "A", refused),
			value("enum('a','b')", wire.Int, "1", refused),
			value("set('a','b')", wire.Text, "a,b", "a,b"),
			value("set('a','b')", wire.Text, "b,a", refused),
			value("binary(3)", wire.Bytes, "/wA=", refused),
			value("binary(16)", wire.UUID, "0b7e9f3c-5d1a-4c68-9a00-00000000ff00", "0B7E9F3C5D1A4C689A0000000000FF00", "HEX(v)"),
			value("blob", wire.Bytes, "AP9cJwA=", "00FF5C2700", "HEX(v)"),
			value("json", wire.JSON, `{"z":1.50,"ref":8111222333444555667}`, "8111222333444555667", "JSON_EXTRACT(v, '$.ref')"),
			value("json", wire.JSON, "{", refused),
			value("json", wire.Array, `{a,"b \"c",NULL}`, `"b \"c"`, "JSON_EXTRACT(v, '$[1]')"),
		})
	})
}

func TestMySQLsJSONRoundsNothing(t *testing.T) {
	t.Parallel()
	targettest.RunValues(t, engine(testenv.MySQL), "", []targettest.Value{
		value("json", wire.JSON, `[0.10000000000000000001]`, refused),
		value("json", wire.JSON, `{"a":1,"a":2}`, refused),
		value("json", wire.JSON, `["0.10000000000000000001"]`, `["0.10000000000000000001"]`),
	})
}

func TestKeys(t *testing.T) {
	onBoth(t, func(t *testing.T, e targettest.SQLEngine) {
		targettest.RunKeys(t, e, []targettest.Keys{
			{Type: "decimal(30,1)", Kind: wire.Decimal, Texts: []string{"77777777777777777777.1", "77777777777777777777.2"}},
			{Type: "bigint unsigned", Kind: wire.BigInt, Texts: []string{"18446744073709551615", "18446744073709551614", "1"}},
			{Type: "binary(2)", Kind: wire.Bytes, Texts: []string{"/wA=", "AAA="}},
			{Type: "enum('z','a','m')", Kind: wire.Text, Texts: []string{"a", "m", "z"}},
			{Type: "float", Kind: wire.Float, Texts: []string{"0.1", "1.2345678"}},
			{Type: "timestamp(6)", Kind: wire.Instant, Texts: []string{"2024-03-05T00:00:00.5Z", "2024-03-05T00:00:00Z"}},
			{Type: "varchar(9) CHARACTER SET gbk", Kind: wire.Text, Texts: []string{"王", "喆"}},
		})
	})
}

func TestValueBeyondThePacketIsRefused(t *testing.T) {
	t.Parallel()
	db := testenv.MariaDB(t)
	db.Exec("CREATE TABLE essay (id int PRIMARY KEY, body longtext)")
	packet, err := strconv.Atoi(db.Text("SELECT @@max_allowed_packet"))
	require.NoError(t, err)
	refusals, err := targettest.Copy(t, engine(nil), db.URL, "essay",
		[]string{"1", strings.Repeat("z", packet+1)}, []string{"2", strings.Repeat("'", packet/2+1)})
	require.NoError(t, err)
	require.Len(t, refusals, 1)
	assert.Equal(t, "2|"+strconv.Itoa(packet/2+1), db.Text("SELECT id, LENGTH(body) FROM essay"))
}

func TestATriggerRefusesARowUnderItsOwnNumber(t *testing.T) {
	t.Parallel()
	db := testenv.MariaDB(t)
	db.Exec("CREATE TABLE seat (id int PRIMARY KEY)")
	db.Exec("CREATE TRIGGER veto BEFORE INSERT ON seat FOR EACH ROW " +
		"IF NEW.id = 1 THEN SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 30001; END IF")
	refusals, err := targettest.Copy(t, engine(nil), db.URL, "seat", []string{"1"}, []string{"2"})
	require.NoError(t, err)
	assert.Len(t, refusals, 1)
	assert.Equal(t, "2", db.Text("SELECT * FROM seat"))
}

func TestTableWithoutTransactionsIsAnError(t *testing.T) {
	t.Parallel()
	db := testenv.MariaDB(t)
	db.Exec("CREATE TABLE seat (id int PRIMARY KEY) ENGINE = MyISAM")
	to, err := engine(nil).New(db.URL)
	require.NoError(t, err)
	defer to.Close()
	_, err = to.Describe(t.Context(), "seat")
	assert.ErrorContains(t, err, "ENGINE = InnoDB")
}

func BenchmarkApply(b *testing.B) {
	for name, database := range servers {
		b.Run(name, func(b *testing.B) { targettest.Benchmark(b, engine(database)) })
	}
}
