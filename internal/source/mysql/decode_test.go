package mysql_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/mysql"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// decoding reads the binlog of a rig's database, whose triggers stay in place to be compared with.
type decoding struct {
	*rig
	log   *mysql.Source
	after source.LogPosition
}

func (r *rig) decode(definitions ...config.Entity) *decoding {
	r.t.Helper()
	r.install(definitions...)
	d := &decoding{rig: r}
	d.readAs(r.URL)
	require.NoError(r.t, d.log.InstallBeside(r.t.Context(), r.entities))
	var err error
	d.after, err = d.log.LogOrigin(r.t.Context())
	require.NoError(r.t, err)
	return d
}

func (d *decoding) readAs(address config.URL) {
	var err error
	d.log, err = mysql.New(source.Options{URL: address, Hub: "edu", Capture: config.CaptureLog})
	require.NoError(d.t, err)
	d.t.Cleanup(d.log.Close)
}

// logged returns the changes since the last call.
func (d *decoding) logged() (changes []source.Change) {
	d.t.Helper()
	end, err := d.log.LogEnd(d.t.Context())
	require.NoError(d.t, err)
	require.NoError(d.t, d.log.NudgeLog(d.t.Context()))
	ctx, cancel := context.WithCancel(d.t.Context())
	defer cancel()
	save := func(chunk source.LogChunk) (bool, error) {
		changes = append(changes, chunk.Changes...)
		d.after = chunk.Through
		if chunk.Through.Offset >= end {
			cancel()
		}
		return true, nil
	}
	err = source.ErrLogBusy
	for errors.Is(err, source.ErrLogBusy) {
		err = d.log.ReadLog(ctx, d.entities, d.after, save)
	}
	require.Error(d.t, ctx.Err(), "the reader stopped: %v", err)
	return changes
}

// spelled returns each logged change as its entity, operation and key.
func (d *decoding) spelled() (lines []string) {
	d.t.Helper()
	for _, c := range d.logged() {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %d %s", c.Entity, c.Op, strings.Join(c.Key, "|")+c.Values)))
	}
	return lines
}

// onEachMetadata also runs a test on a server whose table maps have the columns' names, signs and character sets.
func onEachMetadata(t *testing.T, test func(*testing.T, *rig)) {
	onBoth(t, test)
	t.Run("MariaDB with metadata", func(t *testing.T) {
		t.Parallel()
		test(t, newRig(t, withMetadata(t)))
	})
}

func withMetadata(t *testing.T) *testenv.DB {
	return testenv.PrivateMySQLServer(t, localserver.StartMariaDB, "binlog_row_metadata=FULL", "lower_case_table_names=1").Database(t)
}

func TestDecodedKeysAreThoseThatReadGives(t *testing.T) {
	onEachMetadata(t, func(t *testing.T, r *rig) {
		types := [][2]string{
			{"TINYINT", "-128; 127"}, {"TINYINT UNSIGNED", "255"}, {"SMALLINT UNSIGNED", "65535"}, {"MEDIUMINT", "-8388608; -1"},
			{"MEDIUMINT UNSIGNED", "16777215"}, {"INT(8) ZEROFILL", "7; 4294967295"}, {"BIGINT", "-9223372036854775808"},
			{"YEAR", "0; 1901; 2155"}, {"BIGINT UNSIGNED", "18446744073709551615"}, {"BIT(1)", "0; 1"}, {"BIT(64)", "~0; 5"},
			{"DECIMAL(30,10)", "0; -0.5; 12345678901234567890.0000000001"}, {"DECIMAL(9,0) ZEROFILL", "0; 12"}, {"DECIMAL(4,4)", "-0.01"},
			{"FLOAT", "0.1; 16777217; -3.4e38; 1e-40"}, {"FLOAT(7,2)", "0.1; 12345.67"}, {"DOUBLE", "0.1; 1e300; -1.2345678901234567e-300"},
			{"CHAR(5)", "''; 'a  '; ' é😀'"}, {"CHAR(100)", "'long '"}, {"VARCHAR(300)", `'a  '; 'q"\\'; '😀'; 'n\0l'`},
			{"VARCHAR(9) CHARACTER SET latin1", "'plain'; 'é€ '"}, {"CHAR(9) CHARACTER SET gbk", "'学生 '; '乗'"},
			{"VARCHAR(9) CHARACTER SET sjis", `'表'; 'a\\~'`}, {"CHAR(4) CHARACTER SET utf16", "'a '; '😀'; '†'"},
			{"CHAR(4) CHARACTER SET ucs2", "'ab'; ''"}, {"VARCHAR(4) CHARACTER SET utf32", "'a'"}, {"CHAR(4) CHARACTER SET swe7", "'Ä'"},
			{"TEXT CHARACTER SET cp1251", "'жук'"}, {"BINARY(4)", "''; X'0100'; X'FF202020'"}, {"VARBINARY(4)", "''; X'0100'"},
			{"BLOB", "X'00FF'"}, {"DATE", "'0000-00-00'; '2024-02-30'; '2024-00-05'; '9999-12-31'"},
			{"DATETIME", "'0000-00-00 00:00:00'; '0001-01-01 00:00:00'; '2024-03-00 10:20:30'"},
			{"DATETIME(3)", "'2024-03-05 10:20:30.120'; '2024-03-05 10:20:00'"},
			{"TIMESTAMP NULL", "'0000-00-00 00:00:00'; '2024-03-05 01:00:00'"}, {"TIMESTAMP(6) NULL", "0; '2024-03-05 01:00:00.000010'"},
			{"TIME", "'-838:59:59'; '00:00:00'; '100:00:00'"}, {"TIME(2)", "'-00:00:00.01'; '-01:00:01.10'"}, {"TIME(6)", "'-00:00:01.5'"},
			{`ENUM('a', 'it''s', 'b,c', 'x\\y', '学', '')`, `'a'; 2; 3; 4; 5; 'unlisted'`}, {"ENUM('é', 'e?') CHARACTER SET latin1", "1; 2"},
			{"SET('a', 'b', 'é')", "''; 'a,é'; 'b'"}, {"SET('a', '学') CHARACTER SET gbk", "3"},
		}
		if r.isMariaDB() {
			types = append(types, [][2]string{
				{"UUID", "'123e4567-e89b-12d3-a456-426655440000'; 'f47ac10b-58cc-4372-a567-0e02b2c3d479'; " +
					"'018f3c5e-7b1a-7c00-8000-000000000000'; '00000000-0000-0000-0000-000000000000'"},
				{"INET6", "'::'; '2001:db8::'; '::ffff:192.0.2.1'; '::192.0.2.1'; '1:0:2:3:4:5:6:7'"}, {"INET4", "'192.0.2.0'; '0.0.0.0'"},
				{"VARCHAR(255) COMPRESSED CHARACTER SET latin1", "''; 'é'; REPEAT('é', 200)"}, {"BLOB COMPRESSED", "REPEAT('ab', 300)"},
			}...)
		}
		// One table has all the types, so that each column is also read among the others.
		var columns []string
		for i, typ := range types {
			columns = append(columns, fmt.Sprintf("c%d %s", i, typ[0]))
		}
		r.Exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, " + strings.Join(columns, ", ") + ") CHARACTER SET utf8mb4")
		d := r.decode()
		var definitions []config.Entity
		session := r.Session()
		session.Exec("SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+05:30'; BEGIN")
		for i, typ := range types {
			definitions = append(definitions, config.Entity{Name: fmt.Sprint("e", i), Table: "t", Key: []string{fmt.Sprint("c", i)}})
			session.Exec(fmt.Sprintf("INSERT INTO t (c%d) VALUES (%s)", i, strings.ReplaceAll(typ[1], "; ", "), (")))
		}
		session.Exec("COMMIT")
		r.describe(definitions...)
		decoded := map[string][]wire.Key{}
		for _, c := range d.logged() {
			decoded[c.Entity] = append(decoded[c.Entity], c.Key)
		}
		r.scan(func(_ []source.Change, snap source.Snapshot) {
			for i, e := range r.entities {
				keys := decoded[e.Name]
				assert.Len(t, keys, strings.Count(types[i][1], "; ")+1, types[i][0])
				var read []wire.Key
				require.NoError(t, snap.Read(t.Context(), e, keys, func(row [][]byte, _ bool) error {
					read = append(read, wire.Key{string(row[i+1])})
					return nil
				}))
				assert.ElementsMatch(t, read, keys, types[i][0])
			}
		})
	})
}

func TestDecodedChangesAreThoseOfTheTriggers(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(`CREATE TABLE t (
				secret INT INVISIBLE, id INT PRIMARY KEY, twice INT AS (id * 2) VIRTUAL, Code VARCHAR(9) CHARACTER SET latin1,
				status CHAR(3), doc JSON, at TIMESTAMP(3) NULL, place POINT, version BIGINT, UNIQUE (twice));
			CREATE TABLE part (id INT PRIMARY KEY, T_id INT, note TEXT)`)
		d := r.decode(
			config.Entity{
				Name: "own", Table: "t", Critical: []string{"status"}, Content: []string{"Code", "doc", "at", "place", "twice"},
				RVersion: "version", Watch: []config.Watch{{Table: "part", Key: []string{"T_id"}}},
			},
			config.Entity{Name: "coded", Table: "t", Key: []string{"Code", "twice"}},
		)
		r.Exec(`INSERT INTO t (id, Code, status, doc, at, place) VALUES
				(1, 'é', 'new', '{"b": [1.0, 2.5, "é"], "aa": null}', '2024-03-05 10:20:30.5', POINT(1, 2)),
				(2, NULL, NULL, NULL, NULL, NULL);
			UPDATE t SET status = 'NEW' WHERE id = 1; UPDATE t SET Code = 'É' WHERE id = 1; UPDATE t SET Code = 'x' WHERE id = 2;
			UPDATE t SET id = 3 WHERE id = 1; UPDATE t SET version = version + 1; DELETE FROM t WHERE id = 2;
			INSERT INTO part VALUES (1, 3, ''); UPDATE part SET T_id = NULL; DELETE FROM part`)
		var version int64
		require.NoError(t, r.Pool().QueryRowContext(t.Context(), "SELECT version FROM t").Scan(&version))
		_, err := d.log.Acknowledge(t.Context(), r.entities[0], []source.Receipt{{Key: wire.Key{"3"}, RVersion: version}})
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint(version+1), r.Text("SELECT version FROM t"))

		logged := d.logged()
		r.scan(func(noted []source.Change, _ source.Snapshot) {
			for _, changes := range [][]source.Change{noted, logged} {
				slices.SortStableFunc(changes, func(a, b source.Change) int { return strings.Compare(a.Entity, b.Entity) })
			}
			require.Len(t, logged, len(noted))
			for i := range noted {
				if noted[i].Values != "" {
					assert.JSONEq(t, noted[i].Values, logged[i].Values)
					logged[i].Values = noted[i].Values
				}
				assert.Equal(t, noted[i], logged[i])
			}
		})
	})
}

func TestDecodingPartialImages(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(`CREATE TABLE t (id INT PRIMARY KEY DEFAULT 9, code INT, status INT, note TEXT, doc JSON);
			INSERT INTO t VALUES (1, 10, 0, 'a', '{"n": 1, "padding": "so that a part is shorter than the whole"}')`)
		d := r.decode(
			config.Entity{Name: "own", Table: "t", Critical: []string{"status", "doc"}, Content: []string{"note"}},
			config.Entity{Name: "coded", Table: "t", Key: []string{"code"}},
		)
		session := r.Session()
		if !r.isMariaDB() {
			session.Exec("SET binlog_row_value_options = PARTIAL_JSON")
		}
		session.Exec("UPDATE t SET doc = JSON_REPLACE(doc, '$.n', 2)")
		assert.Equal(t, []string{"own 4 1", "coded 3 10"}, d.spelled())
		session.Exec("SET binlog_row_image = NOBLOB; UPDATE t SET code = 11")
		assert.Equal(t, []string{"own 3 1", "coded 2 10", "coded 1 11"}, d.spelled())
		session.Exec("SET binlog_row_image = MINIMAL; UPDATE t SET note = 'b'; UPDATE t SET status = 1; UPDATE t SET id = 2; DELETE FROM t")
		lines := d.spelled()
		assert.Contains(t, lines, "coded 3")
		lines = slices.DeleteFunc(lines, func(line string) bool { return line == "coded 3" })
		assert.Equal(t, []string{"own 3 1", "own 4 1", "own 2 1", "own 1 2", "own 2 2"}, lines)
	})
}

func TestDecodingHiddenColumns(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		tables := []string{"(id INT PRIMARY KEY, n INT, INDEX ((n + 1)))"}
		if r.isMariaDB() {
			tables = []string{
				"(id INT PRIMARY KEY, n INT, note TEXT, UNIQUE (note, n))",
				"(id INT PRIMARY KEY, note TEXT UNIQUE) WITH SYSTEM VERSIONING; " +
					"SET STATEMENT system_versioning_alter_history = KEEP FOR ALTER TABLE t1 ADD n INT",
				"(s TIMESTAMP(6) AS ROW START, e TIMESTAMP(6) AS ROW END, id INT PRIMARY KEY, n INT, PERIOD FOR SYSTEM_TIME (s, e)) " +
					"WITH SYSTEM VERSIONING",
			}
		}
		var definitions []config.Entity
		for i, table := range tables {
			r.Exec(fmt.Sprintf("CREATE TABLE t%d %s", i, table))
			definitions = append(definitions, config.Entity{Name: fmt.Sprint("t", i), Table: fmt.Sprint("t", i), Critical: []string{"n"}})
		}
		d := r.decode(definitions...)
		for _, e := range definitions {
			r.Exec(fmt.Sprintf("INSERT INTO %[1]s (id) VALUES (1); UPDATE %[1]s SET n = 1", e.Name))
			r.Exec(fmt.Sprintf("UPDATE %[1]s SET id = 2; DELETE FROM %[1]s", e.Name))
			assert.Equal(t, []string{e.Name + " 1 1", e.Name + " 4 1", e.Name + " 2 1", e.Name + " 1 2", e.Name + " 2 2"}, d.spelled())
		}
	})
}

func TestDecodingALogOlderThanItsTable(t *testing.T) {
	onEachMetadata(t, func(t *testing.T, r *rig) {
		r.Exec("CREATE TABLE Pupil (n INT, id INT PRIMARY KEY)")
		d := r.decode(config.Entity{Name: "t", Table: "Pupil"})
		hasNames := r.Text("SELECT @@binlog_row_metadata") == "FULL"
		earlier := r.Session()
		earlier.Exec("SET timestamp = UNIX_TIMESTAMP() - 60")

		// The columns change places, which a table map without names does not show.
		earlier.Exec("INSERT INTO Pupil VALUES (7, 1)")
		r.Exec("INSERT INTO Pupil VALUES (8, 2); ALTER TABLE Pupil MODIFY n INT AFTER id; INSERT INTO Pupil VALUES (3, 9)")
		want := []string{"t 3", "t 1 3"}
		if hasNames {
			want = []string{"t 1 1", "t 1 2", "t 3", "t 1 3"}
		}
		assert.Equal(t, want, slices.Compact(d.spelled()))

		r.Exec("INSERT INTO Pupil VALUES (4, 9); ALTER TABLE Pupil DROP n, ADD m BIGINT FIRST; INSERT INTO Pupil VALUES (9, 5)")
		want = []string{"t 3", "t 1 5"}
		if hasNames {
			want = []string{"t 1 4", "t 3", "t 1 5"}
		}
		assert.Equal(t, want, slices.Compact(d.spelled()))

		if r.Text("SELECT @@lower_case_table_names") == "1" {
			r.Exec("TRUNCATE PUPIL")
			assert.Equal(t, "t", d.reread())
		}
	})
}

func TestDecodingStatements(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(`CREATE TABLE a (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2; CREATE TABLE b (id INT PRIMARY KEY);
			CREATE TABLE other (id INT PRIMARY KEY, a TEXT); CREATE TABLE fires (id INT); CREATE TABLE spare (id INT PRIMARY KEY);
			CREATE VIEW viewed AS SELECT id FROM b;
			CREATE FUNCTION writes(n INT) RETURNS INT DETERMINISTIC BEGIN INSERT INTO viewed VALUES (n); RETURN n; END;
			CREATE TRIGGER fired AFTER INSERT ON fires FOR EACH ROW INSERT INTO a VALUES (NEW.id)`)
		d := r.decode()
		r.describe(whole("a"), whole("b"))
		session := r.Session()
		session.Exec("SET binlog_format = STATEMENT")
		driver.RegisterReaderHandler(r.Name, func() io.Reader { return strings.NewReader("10\n") })
		defer driver.DeregisterReaderHandler(r.Name)
		tests := [][2]string{
			{"/* b */ truncate `a`", "a"},
			{"ALTER TABLE a TRUNCATE PARTITION p0", "a"},
			{"ALTER TABLE a EXCHANGE PARTITION p0 WITH TABLE b", "a b"},
			{"RENAME TABLE b TO old, spare TO b", "b"},
			{"/*!40000 ALTER TABLE " + r.Name + " . b COMMENT 'a' */", "b"},
			{"CREATE TABLE IF NOT EXISTS a (id INT); CREATE TABLE copy LIKE a; DROP TABLE copy", ""},
			{"ALTER TABLE other ADD b INT; ANALYZE TABLE a", ""},
			{"INSERT INTO a VALUES (1)", "a"},
			{"UPDATE other o RIGHT JOIN a ON o.id = a.id SET a.id = 2", "a"},
			{`INSERT INTO other (id, a) SELECT id, CONCAT('it\'s', ' b') FROM a`, ""},
			{"UPDATE other SET a = 'b'; DELETE FROM other WHERE a = ''", ""},
			{"INSERT INTO viewed VALUES (3)", "b"},
			{"INSERT INTO fires VALUES (4)", "a"},
			{"SELECT writes(5)", "b"},
			{"INSERT INTO other (id) VALUES (writes(6))", "b"},
			{"INSERT INTO fires VALUES (7); DROP TRIGGER fired", "a b"},
		}
		if r.isMariaDB() { // MySQL takes no local files by default
			tests = append(tests, [2]string{"LOAD DATA LOCAL INFILE 'Reader::" + r.Name + "' INTO TABLE b", "b"})
		}
		for _, test := range tests {
			session.Exec(test[0])
			assert.Equal(t, test[1], d.reread(), test[0])
		}

		// To a user who sees neither the triggers nor the routines, any statement in this database may run one.
		user := "'" + r.Name + "'@'%'"
		r.Exec(fmt.Sprintf("CREATE USER %[1]s; GRANT SELECT, INSERT, UPDATE, DELETE ON %[2]s.* TO %[1]s; "+
			"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %[1]s", user, r.Name))
		defer r.Exec("DROP USER " + user)
		address, err := url.Parse(string(r.URL))
		require.NoError(t, err)
		address.User = url.User(r.Name)
		d.readAs(config.URL(address.String()))
		for _, statement := range []string{"SELECT writes(8)", "INSERT INTO fires VALUES (9)"} {
			session.Exec(statement)
			assert.Equal(t, "a b", d.reread(), statement)
		}
		session.Exec("TRUNCATE other; CREATE TABLE counted AS SELECT CONCAT(COUNT(*)) AS n FROM a")
		assert.Empty(t, d.reread())
	})
}

// reread returns the entities of the logged changes, which must have no keys.
func (d *decoding) reread() string {
	d.t.Helper()
	var names []string
	for _, c := range d.logged() {
		assert.Nil(d.t, c.Key)
		names = append(names, c.Entity)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " ")
}
