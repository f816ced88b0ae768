package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/targettest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

const ownTypes = `CREATE TYPE mood AS ENUM ('fine', 'it''s'); CREATE TYPE "Pair (2)" AS (a int, b json);
	CREATE DOMAIN cents AS numeric(5,2) CHECK (VALUE >= 0); CREATE DOMAIN short AS varchar(2)`

// literals has awkward values of every family of types.
var literals = map[string][]string{
	"bool": {"t"}, "int2": {"-32768"}, "int8": {"9223372036854775807"}, "oid": {"4294967295"}, "money": {"-1234.56"},
	"float4": {"3.4028235e38", "1e-45", "NaN", "-0"}, "float8": {"5e-324", "0.30000000000000004", "-Infinity"},
	"numeric": {"1.1000", "1e300", "Infinity"}, "numeric(3,-2)": {"12300"}, "numeric(2,4)": {"0.0012"}, "cents": {"1.5"},
	"char(4)": {"a"}, "varchar(2)": {"学 "}, `"char"`: {`\351`}, "name": {"n"}, "citext": {"Wu"}, "mood": {"it''s"}, "mood[]": {"{fine}"},
	"bytea": {`\x00ff`, ""}, "bytea[]": {`{"\\x00"}`}, "bit(3)": {"101"}, "varbit(5)": {"1"}, "bit(2)[]": {"{10}"},
	"date": {"0044-03-15 BC", "12345-01-01", "-infinity"}, "time": {"24:00:00"}, "timetz(2)": {"08:00:00.25+05:45"},
	"timestamp(3)": {"0044-03-15 08:00:00.123 BC", "infinity"}, "timestamptz": {"1890-01-01 00:00:00.000001+08", "0044-03-15 08:00+00 BC"},
	"interval": {"-1 year +2 days -03:00:00.5"}, "interval year to month": {"14 months"}, "interval day to second(1)[]": {"{1 day}"},
	"json": {`{"a": 1,  "a":"\u0000"}`}, "jsonb": {"[1.10]"}, "json[]": {`{"{}"}`}, "jsonpath": {"$.a"}, "xml": {"<a>b</a>c"},
	"point": {"(0.1,2)"}, "box[]": {"{(1,1),(0,0);(2,2),(0,0)}"}, "inet": {"::1/64"}, "macaddr": {"08:00:2b:01:02:03"},
	"tsvector": {"a:1 b"}, "tstzrange": {"[2024-01-01 08:00+08,)"}, "int4multirange": {"{[1,2)}"}, `"Pair (2)"`: {"(1,{})"},
	"int[]": {"[0:1][1:1]={{1},{NULL}}"}, "char(2)[]": {"{a}"}, "cents[]": {"{1}"}, "short[]": {"{ab}"},
	"uuid": {"0B7E9F3C5D1A4C689A0000000000FF00"},
}

// Values go from one table to its twin and to a created table, against hostile defaults.
func TestEveryTypeArrivesExactly(t *testing.T) {
	t.Parallel()
	db := engine.Database(t)
	db.Exec(ownTypes)
	db.Exec(fmt.Sprintf(`ALTER DATABASE %s SET TimeZone = 'Asia/Kathmandu'; ALTER DATABASE %[1]s SET DateStyle = 'SQL, DMY';
		ALTER DATABASE %[1]s SET IntervalStyle = 'sql_standard'; ALTER DATABASE %[1]s SET extra_float_digits = -3;
		ALTER DATABASE %[1]s SET array_nulls = off; ALTER DATABASE %[1]s SET xmloption = document`, db.Name))
	reader := db.Session()
	reader.Exec(`SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD'; SET IntervalStyle = 'postgres'; SET extra_float_digits = 3;
		SET array_nulls = on; SET xmloption = content`)
	columns, values := []string{"id int PRIMARY KEY"}, []string{"1"}
	for typ, texts := range literals {
		for _, text := range texts {
			columns, values = append(columns, fmt.Sprintf("c%d %s", len(columns), typ)), append(values, "'"+text+"'")
		}
	}
	reader.Exec(fmt.Sprintf("CREATE TABLE a (%s); INSERT INTO a VALUES (%s); CREATE TABLE twin (LIKE a INCLUDING ALL)",
		strings.Join(columns, ", "), strings.Join(values, ", ")))

	to := open(t, db.URL)
	source, err := to.Describe(t.Context(), "a")
	require.NoError(t, err)
	var row []wire.Value
	for _, c := range source.Columns {
		text := reader.Text("SELECT format('%s', " + c.Name + ") FROM a")
		row = append(row, wire.Value{Text: string(pgdb.ToWire(c.Kind, []byte(text))), Valid: true})
	}
	source.Name = "elsewhere.made"
	require.NoError(t, to.Install(t.Context(), []target.Table{source}))
	for step, name := range []string{"twin", "twin", "elsewhere.made"} {
		w := target.Write{Table: target.Table{Name: name}, Columns: source.Columns, KeyLen: 1, Rows: [][]wire.Value{row}}
		tx, err := to.Begin(t.Context(), "reader", int64(step))
		require.NoError(t, err)
		defer tx.Rollback(t.Context())
		refusals, err := tx.Write(t.Context(), []target.Write{w})
		require.NoError(t, err)
		require.Empty(t, refusals)
		found, err := tx.Compare(t.Context(), w)
		require.NoError(t, err)
		assert.Equal(t, []target.Comparison{{Key: wire.Key{"1"}}}, found)
		require.NoError(t, tx.Commit(t.Context(), nil, nil))
		assert.Equal(t, reader.Text("SELECT t::text FROM a t"), reader.Text("SELECT t::text FROM "+name+" t"))
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	var values []targettest.Value
	for _, c := range []struct {
		typ  string
		kind wire.Kind
		text string
	}{
		{"cents", wire.Decimal, "1.005"}, {"cents", wire.Decimal, "-1"}, {"numeric(3,-2)", wire.Int, "12345"},
		{"numeric(5,2)[]", wire.Array, "{1.005}"}, {"cents[]", wire.Array, "{1.005}"}, {"short[]", wire.Array, `{"ab "}`},
		{"timestamptz(0)", wire.Instant, "2024-03-05T00:00:00.5Z"}, {"timestamp", wire.Text, "2024-03-05 00:00:00.0000001"},
		{"time(0)", wire.Time, "08:00:00.5"}, {"time", wire.Time, "838:59:59"}, {"interval(0)", wire.Other, "00:00:00.5"},
		{"interval year", wire.Other, "14 mons"}, {"real", wire.Float, "0.123456789012"}, {"money", wire.Decimal, "1.005"},
		{"name", wire.Text, strings.Repeat("n", 64)}, {`"char"`, wire.Text, "ab"}, {"bit(2)", wire.Other, "101"},
		{"mood", wire.Text, "sad"}, {"jsonb", wire.JSON, `"\u0000"`}, {"tsquery", wire.Text, "a b"}, {"uuid", wire.Text, "x"},
	} {
		values = append(values, targettest.Value{Type: c.typ, Kind: c.kind, Text: c.text, Holds: targettest.Refused})
	}
	targettest.RunValues(t, engine, ownTypes, append(values,
		targettest.Value{Type: "numeric(5,2)[]", Kind: wire.Array, Text: "{1.1}", Holds: "{1.10}"},
		targettest.Value{Type: "char(3)", Kind: wire.Text, Text: "a", Holds: "a  "},
		targettest.Value{Type: "bool", Kind: wire.Int, Text: "1", Holds: "true", Read: "v::text"},
		targettest.Value{Type: "jsonb", Kind: wire.Array, Text: `{a,NULL}`, Holds: `["a", null]`},
		targettest.Value{Type: "timestamptz", Kind: wire.Timestamp, Text: "1970-01-01T00:00:01", Holds: "1",
			Read: "extract(epoch FROM v)::int"}))
}

func TestKeys(t *testing.T) {
	t.Parallel()
	e := engine
	e.Database = func(t testing.TB) *testenv.DB {
		db := testenv.Postgres(t)
		db.Exec(ownTypes)
		return db
	}
	targettest.RunKeys(t, e, []targettest.Keys{
		{Type: "mood", Kind: wire.Text, Texts: []string{"it's", "fine"}},
		{Type: "varchar(3)", Kind: wire.Text, Texts: []string{"a", "a ", "A"}},
		{Type: "char(2)", Kind: wire.Text, Texts: []string{"a ", "ab"}},
		{Type: "cents", Kind: wire.Decimal, Texts: []string{"1.10", "1.00"}},
		{Type: "int[]", Kind: wire.Array, Texts: []string{"{1,2}", "{1}"}},
		{Type: "bool", Kind: wire.Bool, Texts: []string{"true", "false"}},
		{Type: "timestamptz", Kind: wire.Instant, Texts: []string{"2024-03-05T00:00:00.5Z", "infinity"}},
	})
}
