package mysql_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

type typeCase struct {
	typ    string
	kind   wire.Kind
	values []string // in pairs: SQL as a session in UTC+8 writes it, then wire text
	traits string   // "large" cannot be a key; "MariaDB" is missing from MySQL
}

var typeCases = []typeCase{
	{"TINYINT", wire.Int, []string{"-128", "-128", "127", "127"}, ""},
	{"BOOLEAN", wire.Int, []string{"TRUE", "1", "2", "2"}, ""},
	{"SMALLINT UNSIGNED", wire.Int, []string{"65535", "65535"}, ""},
	{"MEDIUMINT", wire.Int, []string{"-8388608", "-8388608"}, ""},
	{"INT", wire.Int, []string{"-2147483648", "-2147483648"}, ""},
	{"INT(8) ZEROFILL", wire.BigInt, []string{"42", "42", "4294967295", "4294967295"}, ""},
	{"BIGINT", wire.BigInt, []string{"9007199254740992", "9007199254740992", "9007199254740993", "9007199254740993",
		"-9223372036854775808", "-9223372036854775808"}, ""},
	{"BIGINT UNSIGNED", wire.BigInt,
		[]string{"18446744073709551615", "18446744073709551615", "18446744073709551614", "18446744073709551614"}, ""},
	{"DECIMAL(65,12)", wire.Decimal,
		[]string{"-1.1", "-1.100000000000", "77777777777777777777.000000000003", "77777777777777777777.000000000003"}, ""},
	{"DECIMAL(6,2) ZEROFILL", wire.Decimal, []string{"0.5", "0.50"}, ""},
	{"FLOAT", wire.Float, []string{"0.1", "0.1", "16777215", "16777215", "1.2345678", "1.2345678", "3.4e38", "3.4e+38"}, ""},
	{"FLOAT(7,2)", wire.Float, []string{"1.1", "1.1"}, ""},
	{"DOUBLE", wire.Float, []string{"0.1e0 + 0.2e0", "0.30000000000000004", "-1.7976931348623157e308", "-1.7976931348623157e+308",
		"1.2345678901234567e-14", "1.2345678901234567e-14"}, ""},
	{"BIT(1)", wire.Int, []string{"1", "1", "0", "0"}, ""},
	{"BIT(64)", wire.BigInt, []string{"0xFFFFFFFFFFFFFFFF", "18446744073709551615", "b'110001'", "49"}, ""},
	{"YEAR", wire.Int, []string{"2024", "2024", "0", "0"}, ""},
	{"DATE", wire.Date, []string{"'0000-00-00'", "0000-00-00", "'2012-09-00'", "2012-09-00", "'2012-09-01'", "2012-09-01",
		"'2023-02-31'", "2023-02-31"}, ""},
	{"TIME(6)", wire.Time, []string{"'08:00:00.000123'", "08:00:00.000123", "'-838:59:59'", "-838:59:59", "'10:00:00.5'", "10:00:00.5"},
		""},
	{"DATETIME", wire.Timestamp, []string{"'2024-03-05 08:00:00'", "2024-03-05T08:00:00", "0", "0000-00-00 00:00:00"}, ""},
	{"DATETIME(3)", wire.Timestamp,
		[]string{"'9999-12-31 23:59:50.120'", "9999-12-31T23:59:50.12", "'2024-03-05 08:00:00'", "2024-03-05T08:00:00"}, ""},
	{"TIMESTAMP(6)", wire.Instant, []string{"'2024-03-05 08:00:00.000123'", "2024-03-05T00:00:00.000123Z", "0", "0000-00-00 00:00:00"}, ""},
	{"TIMESTAMP", wire.Instant, []string{"'2038-01-19 11:14:00'", "2038-01-19T03:14:00Z"}, ""},
	{"CHAR(5)", wire.Text, []string{"'a '", "a", "''", ""}, ""},
	{"VARCHAR(20) CHARACTER SET utf8mb4", wire.Text,
		[]string{"'𠮷🎒'", "𠮷🎒", `'ab\0cd'`, "ab\x00cd", `'"?''\\\n*/'`, "\"?'\\\n*/", "'null'", "null"}, ""},
	{"VARCHAR(9) CHARACTER SET gbk", wire.Text, []string{"'王喆'", "王喆", "'乗'", "乗", "'a'", "a"}, ""},
	{"VARCHAR(9) CHARACTER SET utf16 COLLATE utf16_bin", wire.Text, []string{"'𠮷'", "𠮷", "'a'", "a"}, ""},
	{"VARCHAR(9)", wire.Text, []string{"'é€'", "é€"}, ""},
	{"ENUM('z','it''s','2','a')", wire.Text, []string{"'z'", "z", "'it''s'", "it's", "3", "2", "'a'", "a"}, ""},
	{"ENUM('🎒','b','a') CHARACTER SET utf8mb4", wire.Text, []string{"1", "🎒", "'a'", "a", "'b'", "b"}, ""},
	{"SET('z','b','a')", wire.Text, []string{"'a,z'", "z,a", "''", "", "'b'", "b", "'z'", "z"}, ""},
	{"BINARY(4)", wire.Bytes, []string{"0xFF5C2700", "/1wnAA==", "0x01", "AQAAAA=="}, ""},
	{"VARBINARY(90)", wire.Bytes, []string{"''", "", "0x00", "AA==", "REPEAT(0xFF, 90)", strings.Repeat("/", 120)}, ""},
	{"BLOB", wire.Bytes, []string{"0x00ff5c2700", "AP9cJwA=", "''", ""}, "large"},
	{"LONGBLOB", wire.Bytes, []string{"0x00ff5c2700", "AP9cJwA="}, "large"},
	{"TEXT", wire.Text, []string{"'a '", "a "}, "large"},
	{"LONGTEXT CHARACTER SET gbk", wire.Text, []string{"'王'", "王"}, "large"},
	{"JSON", wire.JSON, []string{"'null'", "null", `'"null"'`, `"null"`, `'{"ref": 8111222333444555667, "𠮷𠮷": []}'`,
		`{"ref": 8111222333444555667, "𠮷𠮷": []}`}, "large"},
	{"POINT", wire.Bytes, []string{"POINT(1, 2)", "AAAAAAEBAAAAAAAAAAAA8D8AAAAAAAAAQA=="}, "large"},
	{"GEOMETRY", wire.Bytes, []string{"ST_GeomFromText('POINT(1 2)', 3857)", "EQ8AAAEBAAAAAAAAAAAA8D8AAAAAAAAAQA=="}, "large"},
	{"UUID", wire.UUID, []string{"'123E4567-E89B-12D3-A456-426614174000'", "123e4567-e89b-12d3-a456-426614174000",
		"'ffffffff-0000-1000-8000-000000000000'", "ffffffff-0000-1000-8000-000000000000"}, "MariaDB"},
	{"INET6", wire.Other, []string{"'2001:DB8::1'", "2001:db8::1", "'::2'", "::2"}, "MariaDB"},
}

const oddSession = "SET NAMES utf8mb4, time_zone = '+08:00', sql_mode = 'ALLOW_INVALID_DATES,PAD_CHAR_TO_FULL_LENGTH';"

// eachType runs a test for each type in a database that defaults to latin1.
func eachType(t *testing.T, test func(t *testing.T, r *rig, c typeCase, written, want []string)) {
	t.Parallel()
	for name, database := range servers {
		for _, c := range typeCases {
			if c.traits == "MariaDB" && name != c.traits {
				continue
			}
			t.Run(name+"/"+c.typ, func(t *testing.T) {
				t.Parallel()
				var written, want []string
				for pair := range slices.Chunk(c.values, 2) {
					written, want = append(written, pair[0]), append(want, pair[1])
				}
				r := newRig(t, database(t))
				r.Exec("ALTER DATABASE " + r.Name + " CHARACTER SET latin1")
				test(t, r, c, written, want)
			})
		}
	}
}

func TestEveryTypeArrivesExactly(t *testing.T) {
	eachType(t, func(t *testing.T, r *rig, c typeCase, written, want []string) {
		r.Exec("CREATE TABLE item (id INT PRIMARY KEY, v " + c.typ + " NULL)")
		r.install(config.Entity{Name: "item", Table: "item", Content: []string{"v"}, Critical: []string{"v"}},
			config.Entity{Name: "queried", Table: "item", Query: "SELECT DISTINCT id, v FROM item WHERE '?' <> ''; "})
		assert.Equal(t, c.kind, r.entities[0].Schema.Columns[1].Kind)
		var rows []string
		for i := range written {
			r.Exec(oddSession + fmt.Sprintf("INSERT INTO item VALUES (%d, %s)", i, written[i]))
			rows = append(rows, fmt.Sprintf("%d|%s", i, want[i]))
		}
		r.scan(func(_ []source.Change, snap source.Snapshot) {
			for _, e := range r.entities {
				assert.Equal(t, rows, r.rows(snap, e, r.keys(snap, e)...), e.Name)
			}
		})

		r.Exec(oddSession + "UPDATE item SET id = id; UPDATE item SET v = NULL")
		r.scan(func(changes []source.Change, snap source.Snapshot) {
			var old []string
			for _, change := range changes {
				require.NotNil(t, change.Key)
				if change.Op == source.Critical {
					require.NotNil(t, change.Old["v"])
					old = append(old, *change.Old["v"])
				}
			}
			assert.Equal(t, want, old)
			assert.Equal(t, []string{"0|NULL"}, r.rows(snap, r.entities[0], wire.Key{"0"}))
		})
	})
}

func TestEveryTypeServesAsAKey(t *testing.T) {
	eachType(t, func(t *testing.T, r *rig, c typeCase, written, want []string) {
		if c.traits == "large" {
			return
		}
		r.Exec("CREATE TABLE item (k " + c.typ + " NOT NULL, n INT DEFAULT 7, PRIMARY KEY (k, n)); CREATE TABLE link LIKE item")
		watching := func(name string, w config.Watch) config.Entity {
			return config.Entity{Name: name, Table: "item", Key: []string{"k"}, Query: "SELECT k, MAX(n) n FROM item GROUP BY k",
				Watch: []config.Watch{w}}
		}
		r.install(whole("item"), watching("direct", config.Watch{Table: "link", Key: []string{"k"}}),
			watching("looked_up", config.Watch{Table: "link", Keys: "SELECT k FROM item WHERE k = :k"}),
			watching("one_by_one",
				config.Watch{Table: "link", Keys: "WITH i AS (SELECT k FROM item WHERE k = :k) SELECT k FROM i LIMIT 1 -- :none"}))
		for _, value := range written {
			r.Exec(oddSession + fmt.Sprintf("INSERT INTO item (k) VALUES (%[1]s); INSERT INTO link (k) VALUES (%[1]s)", value))
		}
		r.scan(func(changes []source.Change, snap source.Snapshot) {
			for _, e := range r.entities {
				var keys, logged []wire.Key
				var watched []source.Change
				for _, text := range want {
					key := wire.Key{text, "7"}[:len(e.Schema.Key)]
					keys = append(keys, key)
					assert.Equal(t, []string{text + "|7"}, r.rows(snap, e, key), e.Name)
					traces, err := r.source.History(t.Context(), e, key, 5)
					require.NoError(t, err)
					assert.Len(t, traces, 1, "history of %s %s", e.Name, key)
				}
				for _, change := range changes {
					if change.Entity == e.Name && change.Table == "" {
						logged = append(logged, change.Key)
					} else if change.Entity == e.Name {
						watched = append(watched, change)
					}
				}
				assert.Equal(t, keys, logged, e.Name)
				assert.ElementsMatch(t, keys, r.keys(snap, e), e.Name)
				assert.Len(t, r.rows(snap, e, keys...), len(keys), e.Name)
				if len(e.Watch) > 0 {
					found, err := snap.Lookup(t.Context(), e, "link", watched, 100)
					require.NoError(t, err)
					assert.ElementsMatch(t, keys, found, e.Name)
				}
			}
		})
	})
}

func TestKeyIgnoresTheWritersSession(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		// A zone that goes back from UTC+2 to UTC+1 at 2024-10-27 01:00 UTC, and so has 02:30 twice.
		r.Exec(`INSERT INTO mysql.time_zone VALUES (900, 'N'); INSERT INTO mysql.time_zone_name VALUES ('Repeating', 900);
			INSERT INTO mysql.time_zone_transition_type VALUES (900, 0, 7200, 1, 'S'), (900, 1, 3600, 0, 'W');
			INSERT INTO mysql.time_zone_transition VALUES (900, 1711846800, 0), (900, 1729990800, 1);
			CREATE TABLE punch (seen TIMESTAMP(6), who VARCHAR(9), PRIMARY KEY (seen, who))`)
		r.install(whole("punch"))
		r.Exec("SET time_zone = '+08:00'; INSERT INTO punch VALUES ('2024-10-27 08:30:00', '王')")
		r.Exec("SET NAMES gbk, time_zone = '-06:00', sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,TRADITIONAL'; " +
			"INSERT INTO punch VALUES ('2024-10-26 19:30:00', '\xcd\xf5')")
		r.Exec("SET NAMES latin1, time_zone = 'Repeating'; DELETE FROM punch")
		assert.Equal(t, []string{"1 2024-10-27T00:30:00Z|王", "1 2024-10-27T01:30:00Z|王", "2 2024-10-27T00:30:00Z|王",
			"2 2024-10-27T01:30:00Z|王"}, r.changes())
	})
}

func TestKeyThatChangesOnlyItsCase(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE login (name VARCHAR(9) PRIMARY KEY); CREATE TABLE role (name VARCHAR(9)); INSERT INTO login VALUES ('wu')")
		r.install(config.Entity{Name: "login", Table: "login", Query: "SELECT l.name FROM login l JOIN role USING (name)",
			Watch: []config.Watch{{Table: "role", Key: []string{"name"}}}})
		r.Exec("UPDATE login SET name = 'WU'; UPDATE login SET name = 'WU '; UPDATE login SET name = 'WU'")
		assert.Equal(t, []string{"2 wu", "1 WU", "2 WU", "1 WU ", "2 WU ", "1 WU"}, r.changes())

		r.Exec("INSERT INTO role VALUES ('wu'); DELETE FROM role")
		r.scan(func(changes []source.Change, snap source.Snapshot) {
			keys, err := snap.Lookup(t.Context(), r.entities[0], "role", changes, 10)
			require.NoError(t, err)
			assert.Contains(t, keys, wire.Key{"WU"})
		})
	})
}
