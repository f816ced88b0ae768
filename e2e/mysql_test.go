//go:build unix

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func TestMySQLToPostgreSQL(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) *testenv.DB{"mysql": testenv.MySQL, "mariadb": testenv.MariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testMySQLSource(t, open(t))
		})
	}
}

func testMySQLSource(t *testing.T, source *testenv.DB) {
	source.Exec(`ALTER DATABASE CHARACTER SET latin1;
		CREATE TABLE seat (id INT PRIMARY KEY, who TEXT);
		CREATE TABLE visit (id BINARY(4) PRIMARY KEY, n INT, day DATE, at TIMESTAMP(6) NULL, scan BLOB,
			wide VARCHAR(9) CHARACTER SET utf8mb4, legacy VARCHAR(9) CHARACTER SET gbk);
		CREATE TABLE handle (name VARCHAR(9) PRIMARY KEY, tel TEXT);
		CREATE TABLE team (id INT PRIMARY KEY);
		CREATE TABLE member (id INT PRIMARY KEY, team INT, FOREIGN KEY (team) REFERENCES team (id) ON DELETE CASCADE ON UPDATE CASCADE);
		INSERT INTO team VALUES (1), (2); INSERT INTO member VALUES (1, 1), (2, 2); INSERT INTO handle VALUES ('li', '8')`)
	const (
		tables = "seat visit handle member"
		values = `SET NAMES utf8mb4, sql_mode = '', time_zone = '+05:45';
			INSERT INTO visit VALUES (x'ab000000', 1, '2019-02-28', '2030-01-01 05:45:00.000007', x'00fe27', '𩸽🛝', '陶喆');
			SET time_zone = '-09:00';
			INSERT INTO visit VALUES ('b', 2, NULL, '2029-12-31 15:00:00.000007', '', '', NULL);
			INSERT INTO visit (id, n, day, wide) VALUES ('c', 3, '0000-00-00', ''), ('d', 4, '2019-00-07', ''), ('e', 5, NULL, 'a\0b')`
	)
	p := pair{source: source, target: testenv.Postgres(t), t: t}
	p.Site = testsite.New(t, `
store: ${TARGET}
hub:
  source: ${SOURCE}
  entities: {`+each("%[1]s: {table: %[1]s}", tables)+`}
subscribers:
  copy: {target: "${TARGET}", rules: [`+each("{entity: %s, create: true}", tables)+`]}
`, testsite.Var("SOURCE", source.URL), testsite.Var("TARGET", p.target.URL), testsite.Var("TZ", "America/St_Johns"))
	source.Exec(values)
	p.Up()
	p.WaitParked()
	arrived := func(t *testing.T, p pair) {
		p.holds(`SELECT id, day, at AT TIME ZONE 'UTC', scan, wide, legacy FROM visit ORDER BY n`,
			`\xab000000|2019-02-28|2030-01-01 00:00:00.000007|\x00fe27|𩸽🛝|陶喆`, `\x62000000|NULL|2030-01-01 00:00:00.000007|\x||NULL`)
		require.ElementsMatch(t, []string{"visit YwAAAA== day", "visit ZAAAAA== day", "visit ZQAAAA== wide"}, p.parked("copy"))
	}

	p.step("values arrive exactly or are parked, by a first load", arrived)

	p.step("and when they are live", func(t *testing.T, p pair) {
		p.sync(`DELETE FROM visit`)
		p.holds(`TABLE visit`)
		require.Empty(t, p.parked("copy"))
		p.syncParked(values)
		arrived(t, p)
		p.sync(`DELETE FROM visit`)
	})

	p.step("a key that changes only its case leaves no old row", func(_ *testing.T, p pair) {
		p.sync(`UPDATE handle SET name = 'LI'`)
		p.holds(`SELECT name FROM handle`, "LI")
	})

	p.step("a late commit outlasts the archive", func(t *testing.T, p pair) {
		slow := p.source.Session()
		slow.Exec(`BEGIN; INSERT INTO seat VALUES (1, 'tortoise')`)
		p.sync(`INSERT INTO seat VALUES (2, 'hare')`)
		p.holds(seats, "2|hare")
		p.Must("archive")
		require.NotEqual(t, "0", p.source.Text(`SELECT count(*) FROM tidings_change_archive`))
		slow.Exec(`UPDATE seat SET who = 'overtaken' WHERE id = 2; COMMIT`)
		p.Wait()
		p.holds(seats, "1|tortoise", "2|overtaken")
	})

	p.step("a cascade arrives from a parent that is not published", func(_ *testing.T, p pair) {
		p.sync(`DELETE FROM team WHERE id = 1; UPDATE team SET id = 7`)
		p.holds(`TABLE member`, "2|7")
	})

	p.step("TRUNCATE fires no trigger, and the next wait notices it", func(_ *testing.T, p pair) {
		p.source.Exec(`TRUNCATE seat; INSERT INTO seat VALUES (3, 'after')`)
		p.Wait()
		p.holds(seats, "3|after")
	})

	p.step("a renamed column fails no write and nulls no value", func(t *testing.T, p pair) {
		p.source.Exec(`ALTER TABLE handle RENAME COLUMN tel TO mobile; UPDATE handle SET mobile = '9'; UPDATE seat SET who = 'flowing'`)
		eventually(t, p.target, seats, "3|flowing")
		mentions(t, p.Must("status"), "handle", "tel")
		p.holds(`SELECT tel FROM handle`, "8")
	})

	p.step("uninstall leaves only the application's tables", func(t *testing.T, p pair) {
		p.Must("uninstall")
		require.Equal(t, "handle\nmember\nseat\nteam\nvisit", p.source.Text(`SHOW TABLES`))
		require.Empty(t, p.source.Text(`SHOW TRIGGERS`))
	})
}
