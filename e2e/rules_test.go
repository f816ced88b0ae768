//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func TestRulesAcrossChanges(t *testing.T) {
	t.Parallel()
	const config = `
include: [hub.yaml]
subscribers:
  copy:
    scope: %s
    target: ${TARGET}
    rules:
      - {entity: reader, table: profile, columns: {number: id, name: name}}
      - {entity: pass, table: profile, key: [number], columns: {number: reader, pass: id}}
      - {entity: reader, table: by_name, where: age >= 12, columns: {name: lower(name), age: age}}
      - {entity: reader, table: soft, delete: soft, columns: {id: id, gone: false}, deleted: {gone: true}}
      - {entity: reader, table: ever, delete: ignore, columns: {id: id}}
`
	p := newPair(t, `
		CREATE TABLE reader (id int PRIMARY KEY, name text, age int, branch text);
		CREATE TABLE pass (id int PRIMARY KEY, reader int, branch text);
		CREATE TABLE profile (number int PRIMARY KEY, name text, pass int);
		CREATE TABLE by_name (name text PRIMARY KEY, age int);
		CREATE TABLE soft (id int PRIMARY KEY, gone bool);
		CREATE TABLE ever (id int PRIMARY KEY)`, fmt.Sprintf(config, "07"))
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(p.Path), "hub.yaml"), []byte(`
hub:
  name: ${HUB}
  topic_prefix: ${PREFIX}
  source: ${SOURCE}
  entities: {reader: {table: reader, scope: [branch]}, pass: {table: pass, scope: [branch]}}
`), 0o600))
	p.source.Exec(`INSERT INTO reader VALUES (1, 'An', 12, '07'), (2, 'Bo', 13, '07'), (3, 'Ci', 14, '7');
		INSERT INTO pass VALUES (50, 1, '07')`)
	p.Up()
	p.Wait()
	const profiles, names = `SELECT * FROM profile ORDER BY 1`, `SELECT * FROM by_name ORDER BY 1`
	p.holds(profiles, "1|An|50", "2|Bo|NULL")

	p.step("two records trade their target keys", func(_ *testing.T, p pair) {
		p.sync(`UPDATE reader SET name = CASE id WHEN 1 THEN 'Bo' ELSE 'An' END WHERE id < 3`)
		p.holds(names, "an|13", "bo|12")
	})

	p.step("a record that stops matching is removed", func(_ *testing.T, p pair) {
		p.sync(`UPDATE reader SET age = NULL WHERE id = 2`)
		p.holds(names, "bo|12")
	})

	p.step("a removal is hard, soft or ignored, and a merged row goes with its last owner", func(_ *testing.T, p pair) {
		p.sync(`DELETE FROM reader WHERE id = 1`)
		p.holds(profiles, "1|NULL|50", "2|An|NULL")
		p.holds(names)
		p.holds(`SELECT * FROM soft ORDER BY 1`, "1|t", "2|f")
		p.holds(`SELECT * FROM ever ORDER BY 1`, "1", "2")
		p.sync(`UPDATE pass SET reader = 2`)
		p.holds(profiles, "2|An|50")
		p.Must("verify")
	})

	p.step("a changed scope is loaded, and the old one swept out", func(_ *testing.T, p pair) {
		p.Rewrite(fmt.Sprintf(config, "7"))
		p.Must("apply")
		p.Wait()
		p.holds(profiles, "3|Ci|NULL")
		p.holds(`SELECT * FROM soft ORDER BY 1`, "1|t", "2|t", "3|f")
		p.Must("verify")
	})
}

func TestAParentThatComesInALaterBatchNeedsNoOperator(t *testing.T) {
	t.Parallel()
	p := newPair(t, seatTable+`ALTER TABLE seat ADD beside int`, seatHub+seatCopy)
	p.target.Exec(`ALTER TABLE seat ADD FOREIGN KEY (beside) REFERENCES seat, ADD UNIQUE (who)`)
	p.Up()
	p.syncParked(`INSERT INTO seat VALUES (1, 'child', 2), (3, 'left', NULL), (4, 'right', NULL)`)
	p.syncParked(`INSERT INTO seat VALUES (2, 'parent', NULL); UPDATE seat SET who = 'right' WHERE id = 3`)
	p.sync(`UPDATE seat SET who = 'left' WHERE id = 4`)
	eventually(t, p.target, seats, "1|child", "2|parent", "3|right", "4|left")
	require.Empty(t, p.parked("copy"))
}

func TestPostgreSQLValuesWhateverTheSettings(t *testing.T) {
	t.Parallel()
	p := newPair(t, `
		CREATE TYPE mood AS ENUM ('calm', 'wild');
		CREATE TYPE spot AS (x int, label text);
		CREATE TABLE "odd one" (at timestamptz, "select" text, f float8, r real, n numeric, i interval, d date, tz timetz, m money, j json,
			p point, b bytea, bits varbit, net inet, span tstzrange, grid text[], mood mood, spot spot, x xml, PRIMARY KEY (at, "select"))
			PARTITION BY LIST ("select");
		CREATE TABLE rest PARTITION OF "odd one" DEFAULT`, `
hub:
  source: ${SOURCE}
  entities: {odd: {table: '"odd one"'}}
subscribers:
  copy: {target: "${TARGET}", rules: [{entity: odd, table: '"odd one"'}]}
`, testsite.Var("TZ", "Asia/Kathmandu"))
	settle := func(db *testenv.DB, settings ...string) {
		for _, setting := range settings {
			db.Exec("ALTER DATABASE " + db.Name + " " + setting)
		}
	}
	settle(p.source, `SET DateStyle = 'SQL, DMY'`, `SET TimeZone = 'Pacific/Chatham'`, `SET IntervalStyle = 'sql_standard'`,
		`SET extra_float_digits = -5`, `SET bytea_output = 'escape'`)
	settle(p.target, `SET DateStyle = 'SQL, MDY'`, `SET TimeZone = 'America/Caracas'`)
	const row = `INSERT INTO %s VALUES ('2031-02-03 04:05:06.000007+08', '%s', 0.1::float8 + 0.2, '-Infinity', 'NaN',
		'-1 day +2 hours', '0044-03-15 BC',
		'24:00+05:45', 1.5, '{"a": "\u0000",  "a": 1e400}', '(1.5,-2)', '\x005c', B'0010', '10.0.0.1/8', '[2030-01-02,infinity)',
		'[0:1][1:1]={{NULL},{"NULL"}}', 'wild', ROW(NULL, 'a,"b'), '<a/>text');`
	p.source.Exec(fmt.Sprintf(row, `"odd one"`, `lo"ad,\`))
	p.Up()
	p.Wait()
	later := `CREATE TABLE later PARTITION OF "odd one" FOR VALUES IN ('live');`
	p.sync(later + `SET TimeZone = 'Asia/Tehran'; SET DateStyle = 'German';` +
		fmt.Sprintf(row, "later", "live") + fmt.Sprintf(row, "rest", "moved"))
	p.sync(`UPDATE "odd one" SET at = at + '1 microsecond' WHERE "select" = 'moved'`)
	p.Must("verify")
	settle(p.source, "RESET ALL")
	settle(p.target, "RESET ALL")
	p.mirrors(`"odd one"`)
}
