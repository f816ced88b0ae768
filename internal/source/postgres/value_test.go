package postgres

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

var values = []struct {
	typ   string
	kind  wire.Kind
	sql   string
	want  string
	isKey bool
}{
	{"boolean", wire.Bool, "false", "false", true},
	{"smallint", wire.Int, "-32768", "-32768", true},
	{"grade", wire.Int, "7", "7", true},
	{"bigint", wire.BigInt, "9007199254740993", "9007199254740993", true},
	{"numeric", wire.Decimal, "1.10", "1.10", true},
	{"numeric(8,2)", wire.Decimal, "'NaN'", "NaN", true},
	{"float8", wire.Float, "0.1::float8 + 0.2", "0.30000000000000004", true},
	{"float8", wire.Float, "'-Infinity'", "-Infinity", true},
	{"real", wire.Float, "1.1", "1.1", true},
	{"text", wire.Text, `E'wu \\"\n𠮷 '`, "wu \\\"\n𠮷 ", true},
	{"text", wire.Text, "''", "", true},
	{"char(4)", wire.Text, "'ab'", "ab  ", true},
	{"mood", wire.Text, "'glad'", "glad", true},
	{"bytea", wire.Bytes, `'\x00ff5c2700'`, "AP9cJwA=", true},
	{"bytea", wire.Bytes, "''", "", true},
	{"uuid", wire.UUID, "'A0EEBC999C0B4EF8BB6D6BB9BD380A11'", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", true},
	{"date", wire.Date, "'2024-03-05'", "2024-03-05", true},
	{"date", wire.Date, "'0044-03-15 BC'", "0044-03-15 BC", true},
	{"time", wire.Time, "'08:00:00.000123'", "08:00:00.000123", true},
	{"timestamp", wire.Timestamp, "'2024-03-05 08:00:00.000123'", "2024-03-05T08:00:00.000123", true},
	{"timestamptz(6)", wire.Instant, "'2024-03-05 08:00:00.000123+08'", "2024-03-05T00:00:00.000123Z", true},
	{"timestamptz", wire.Instant, "'infinity'", "infinity", true},
	{"timestamptz", wire.Instant, "'0044-03-15 12:00+00 BC'", "0044-03-15 12:00:00+00 BC", true},
	{"interval", wire.Other, "'1 mon -2 days +3 hours'", "1 mon -2 days +03:00:00", true},
	{"inet", wire.Other, "'10.0.0.1'", "10.0.0.1", true},
	{"bit(3)", wire.Other, "B'101'", "101", true},
	{"money", wire.Other, "1234.5", "$1,234.50", true},
	{"tstzrange", wire.Other, "'[2024-03-05 08:00+08,)'", `["2024-03-05 00:00:00+00",)`, true},
	{"point", wire.Other, "'(1,2)'", "(1,2)", false},
	{"pair", wire.Other, "ROW(NULL, NULL)", "(,)", false},
	{"json", wire.JSON, `'{"k":"\u0000", "k": 1}'`, `{"k":"\u0000", "k": 1}`, false},
	{"jsonb", wire.JSON, "'null'", "null", false},
	{"jsonb", wire.JSON, `'{"ref":8111222333444555667}'`, `{"ref": 8111222333444555667}`, false},
	{"grade[]", wire.Array, "'{{1,NULL},{3,4}}'", "{{1,NULL},{3,4}}", false},
	{"date[]", wire.Array, "'{2024-03-05}'", "{2024-03-05}", false},
}

// Each value goes through a first load, a live change, content and, where it can be one, a key and
// a watch, while the database's own settings print it otherwise.
func TestEveryTypeArrivesExactly(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec(`CREATE DOMAIN small AS int; CREATE DOMAIN grade AS small; CREATE TYPE mood AS ENUM ('glad'); ` +
		`CREATE TYPE pair AS (a int, b int)`)
	for _, setting := range []string{"TimeZone = 'Asia/Kathmandu'", "DateStyle = 'German'", "IntervalStyle = 'iso_8601'",
		"bytea_output = 'escape'", "extra_float_digits = -3"} {
		r.DB.Exec("ALTER DATABASE " + identifier(r.DB.Name) + " SET " + setting)
	}
	app := r.DB.Session()
	var defs []config.Entity
	for i, v := range values {
		app.Exec(fmt.Sprintf("CREATE TABLE v%d (id int PRIMARY KEY, v %s)", i, v.typ))
		table := fmt.Sprint("v", i)
		defs = append(defs, config.Entity{Name: table, Content: []string{"v"}})
		if v.isKey {
			defs = append(defs,
				config.Entity{Name: table + "_key", Table: table, Key: []string{"v"}},
				config.Entity{Name: table + "_pair", Table: table, Key: []string{"v", "id"}, Query: "TABLE " + table + "; ",
					Watch: []config.Watch{{Table: table, Keys: "SELECT :v, :id -- both"}}})
		}
	}
	r.Apply(defs...)
	for i, v := range values {
		table, about := fmt.Sprint("v", i), v.typ+" "+v.sql
		assert.Equal(t, v.kind, r.Entity(table).Schema.Columns[1].Kind, about)
		app.Exec(fmt.Sprintf("INSERT INTO %s VALUES (1, %s), (2, NULL); UPDATE %[1]s SET id = 1 WHERE id = 1", table, v.sql))
		assert.Equal(t, []string{"1|" + v.want, "2|NULL"}, r.Load(table), about)
		r.Scan(100, func(changes source.Changes, snap source.Snapshot) {
			for _, c := range changes.List {
				if c.Entity == table && c.Op == source.Update {
					assert.Equal(t, &v.want, c.Old["v"], about)
				}
			}
			if !v.isKey {
				return
			}
			for entity, key := range map[string]wire.Key{table + "_key": {v.want}, table + "_pair": {v.want, "1"}} {
				assert.Equal(t, []wire.Key{key}, r.Touched(snap, entity, changes), about)
				rows, err := r.Read(snap, entity, key)
				require.NoError(t, err, about)
				assert.Equal(t, []string{"1|" + v.want}, rows, about)
				rest, err := snap.Keys(t.Context(), r.Entity(entity), key, 9)
				require.NoError(t, err, about)
				assert.Empty(t, rest, about)
				traces, err := r.Source.History(t.Context(), r.Entity(entity), key, 9)
				require.NoError(t, err, about)
				assert.Len(t, traces, 2, about)
			}
		})
	}
	assert.Equal(t, wire.Column{Name: "v", Kind: wire.Array, Element: wire.Int, Type: "integer[]", Nullable: true},
		r.Entity(fmt.Sprint("v", len(values)-2)).Schema.Columns[1])
}

func TestKeysThatDifferOnlyInSpelling(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec("CREATE TABLE login (name varchar(3) PRIMARY KEY)")
	r.Apply(config.Entity{Name: "login"})
	r.DB.Exec("ALTER TABLE login ALTER name TYPE varchar(9); INSERT INTO login VALUES ('wu'), ('WU'), ('wu '), ('wuhou')")
	assert.Equal(t, []string{"WU", "wu", "wu ", "wuhou"}, r.Live("login"))
	assert.Contains(t, r.Findings(source.Drift), "character varying(9)")
}

func TestLargeValues(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec("CREATE TABLE essay (id int PRIMARY KEY, title varchar(9), body text); CREATE TABLE draft (id int PRIMARY KEY, body text)")
	r.Apply(config.Entity{Name: "essay"}, config.Entity{Name: "draft", Content: []string{"body"}})
	r.DB.Exec(fmt.Sprintf("INSERT INTO essay VALUES (1, 'a', repeat('学', 1000000)), (2, 'b', repeat('z', %d)), (3, 'c', 'short')",
		wire.MaxRecordBytes+1))
	assert.Equal(t, []string{"1|a|" + strings.Repeat("学", 1000000), "2|NULL|NULL|too large", "3|c|short"}, r.Live("essay"))

	r.DB.Exec(fmt.Sprintf("INSERT INTO draft SELECT g, repeat('z', %d) FROM generate_series(1, 3) g", maxChangeBytes/2))
	first := r.Scan(100, nil)
	assert.Len(t, first.List, 2)
	assert.False(t, first.Drained)
	assert.Equal(t, []string{"insert draft 3"}, r.Changes())
}

func TestTableNamesFoldAsInSQL(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec(`CREATE TABLE "user" (id int PRIMARY KEY); CREATE SCHEMA "a.""b"; CREATE TABLE "a.""b"."École" (id int PRIMARY KEY)`)
	r.Apply(config.Entity{Name: "user", Table: "User"}, config.Entity{Name: "school", Table: `"a.""b" . ÉCOLE`})
	r.DB.Exec(`INSERT INTO "user" VALUES (1); INSERT INTO "a.""b"."École" VALUES (2)`)
	assert.Equal(t, []string{"1"}, r.Live("user"))
	assert.Equal(t, []string{"2"}, r.Load("school"))
}
