//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

// fiveTargets is a site that feeds every engine. Its SQL targets also have constraints.
type fiveTargets struct {
	pair
	sql    map[string]*testenv.DB
	redis  *redis.Client
	search string
}

func newFiveTargets(t *testing.T) fiveTargets {
	const constrained = `
		CREATE TABLE peg (id int PRIMARY KEY, tag varchar(9) UNIQUE);
		CREATE TABLE unit (id int PRIMARY KEY, parent int, FOREIGN KEY (parent) REFERENCES unit (id));
		CREATE TABLE hall (id int PRIMARY KEY, name varchar(9));
		CREATE TABLE desk (id int PRIMARY KEY, hall int, FOREIGN KEY (hall) REFERENCES hall (id) ON DELETE CASCADE);`
	mariadb, sqlite, redisURL, searchURL := testenv.MariaDB(t), testenv.SQLite(t), testenv.Redis(t), testenv.OpenSearch(t)
	f := fiveTargets{search: strings.TrimPrefix(string(searchURL), "opensearch+")}
	f.pair = newPair(t, constrained+seatTable+`
		CREATE TABLE ledger (id bigint PRIMARY KEY, amount numeric(40, 15), meta jsonb);
		CREATE TABLE probe (id int PRIMARY KEY, reading float8);
		CREATE TABLE photo (id int PRIMARY KEY, image bytea);
		CREATE TABLE setting (id int PRIMARY KEY, doc jsonb, tongue text DEFAULT 'bo');
		CREATE TABLE handle (name text PRIMARY KEY, n int);
		CREATE TABLE form (id int PRIMARY KEY, info jsonb);
		CREATE TABLE kid (id int PRIMARY KEY, school text, clubs text[]);
		CREATE TABLE phone (id int PRIMARY KEY, kid int, num text)`, `
hub:
  source: ${SOURCE}
  entities: {kid: {table: kid, scope: [school]}, `+each("%[1]s: {table: %[1]s}", "peg unit hall desk form phone "+valueTables)+`}
subscribers:
  postgres: {target: "${TARGET}", rules: [`+sqlRules+`]}
  mariadb: {target: "${MARIADB}", rules: [`+sqlRules+`]}
  sqlite: {target: "${SQLITE}", rules: [`+sqlRules+`]}
  redis: {target: "${REDIS}", rules: [`+each("{entity: %s}", valueTables)+", "+reshaping("")+`]}
  search:
    target: ${SEARCH}
    rules: [{entity: setting, table: "${HUB}-setting", create: true, columns: {id: id, tongue: tongue}}, `+
		each(`{entity: %[1]s, table: "${HUB}-%[1]s", create: true}`, "seat ledger probe photo handle form")+", "+reshaping("${HUB}-")+"]",
		testsite.Var("MARIADB", mariadb.URL), testsite.Var("SQLITE", sqlite.URL),
		testsite.Var("REDIS", redisURL), testsite.Var("SEARCH", searchURL))
	mariadb.Exec(constrained)
	sqlite.Exec(constrained)
	f.sql = map[string]*testenv.DB{"postgres": f.target, "mariadb": mariadb, "sqlite": sqlite}
	options, err := redis.ParseURL(string(redisURL))
	require.NoError(t, err)
	f.redis = redis.NewClient(options)
	t.Cleanup(func() { _ = f.redis.Close() })
	return f
}

const valueTables = "seat ledger probe photo setting handle"

var sqlRules = each("{entity: %s}", "peg unit hall desk") + ", " + each("{entity: %s, create: true}", valueTables) + ", " + reshaping("")

// reshaping returns rules that merge two entities into one table, and split one into another.
func reshaping(prefix string) string {
	return fmt.Sprintf(`{entity: kid, table: "%[1]sprofile", create: true, columns: {id: id, school: school}}, `+
		`{entity: phone, table: "%[1]sprofile", create: true, key: [id], columns: {id: kid, num: num}}, `+
		`{entity: kid, table: "%[1]sclub", create: true, each: clubs, key: [name], columns: {name: item, kid: id}}`, prefix)
}

// each formats every word, and joins the results with commas.
func each(format, words string) string {
	var items []string
	for word := range strings.FieldsSeq(words) {
		items = append(items, fmt.Sprintf(format, word))
	}
	return strings.Join(items, ", ")
}

// allHold requires the same answer from every SQL target.
func (f fiveTargets) allHold(t *testing.T, query string, rows ...string) {
	t.Helper()
	for name, db := range f.sql {
		require.Equal(t, strings.Join(rows, "\n"), db.In(t).Text(query), "%s: %s", name, query)
	}
}

func (f fiveTargets) hash(t *testing.T, key string) map[string]string {
	t.Helper()
	fields, err := f.redis.HGetAll(t.Context(), key).Result()
	require.NoError(t, err)
	return fields
}

// document returns a document's text, or "" if there is none.
func (f fiveTargets) document(t *testing.T, table, id string) string {
	t.Helper()
	return f.ask(t, table+"/_source/"+id)
}

func (f fiveTargets) ask(t *testing.T, path string) string {
	t.Helper()
	response, err := http.Get(fmt.Sprintf("%s/%s-%s", f.search, f.Hub, path))
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNotFound {
		return ""
	}
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s", body)
	return string(body)
}

func TestEveryTarget(t *testing.T) {
	t.Parallel()
	f := newFiveTargets(t)
	const values = `
		INSERT INTO ledger VALUES (4611686018427387904, 0, '{}'),
			(4611686018427387905, 123456789012345678901234.000000000000009, '{"n": 9111111111111111113}');
		DELETE FROM ledger WHERE id = 4611686018427387904;
		INSERT INTO probe VALUES (1, 'NaN'), (2, 0.125);
		INSERT INTO photo VALUES (1, '\x0027fe5c00'), (2, ''), (3, NULL);
		INSERT INTO setting VALUES (1, NULL, NULL), (2, 'null', 'null'), (3, '"null"', ''), (4, '[]', 'ug');
		INSERT INTO handle VALUES ('li', 1), ('LI', 2), ('li ', 3);`
	arrived := func(t *testing.T, p pair) {
		const id, amount, n = "4611686018427387905", "123456789012345678901234.000000000000009", "9111111111111111113"
		f.allHold(t, `SELECT id, amount FROM ledger WHERE concat(meta, '') LIKE '%`+n+`%'`, id+"|"+amount)
		require.Equal(t, map[string]string{"id": id, "amount": amount, "meta": `{"n": ` + n + `}`}, f.hash(t, "ledger:"+id))
		mentions(t, f.document(t, "ledger", id), id, amount, n)

		p.mirrors("probe")
		f.allHold(t, `SELECT reading FROM probe WHERE id = 2`, "0.125")
		require.Equal(t, "NaN", f.hash(t, "probe:1")["reading"])
		for _, name := range []string{"mariadb", "sqlite", "search"} {
			require.Equal(t, []string{"probe 1 reading"}, p.parked(name), name)
		}

		f.allHold(t, `SELECT length(image) FROM photo ORDER BY id`, "5", "0", "NULL")
		p.mirrors("photo")
		for _, name := range []string{"mariadb", "sqlite"} {
			require.Equal(t, "0027FE5C00", f.sql[name].In(t).Text(`SELECT hex(image) FROM photo WHERE id = 1`))
		}
		require.Equal(t, "\x00'\xfe\\\x00", f.hash(t, "photo:1")["image"])
		mentions(t, f.document(t, "photo", "1"), `"ACf+XAA="`)

		f.allHold(t, `SELECT id FROM setting WHERE doc IS NULL OR tongue IS NULL`, "1")
		f.allHold(t, `SELECT doc, tongue FROM setting WHERE id > 1 ORDER BY id`, "null|null", `"null"|`, "[]|ug")
		require.Equal(t, map[string]string{"id": "1"}, f.hash(t, "setting:1"))
		f.allHold(t, `SELECT name FROM handle ORDER BY n`, "li", "LI", "li ")
	}
	f.source.Exec(values + `INSERT INTO unit VALUES (8, NULL), (2, 8); INSERT INTO peg VALUES (1, 'red'), (2, 'blue');
		INSERT INTO hall VALUES (1, 'old'); INSERT INTO desk VALUES (1, 1)`)
	f.Up()
	f.WaitParked()

	f.step("values arrive exactly by a first load", arrived)

	f.step("an index is made from the entity's schema", func(t *testing.T, _ pair) {
		mentions(t, f.ask(t, "photo/_mapping"), `"image":{"type":"binary"}`)
	})

	f.step("values arrive exactly when they are live", func(t *testing.T, p pair) {
		p.sync(`TRUNCATE ledger, probe, photo, setting, handle`)
		f.allHold(t, `SELECT count(*) FROM ledger`, "0")
		require.Empty(t, f.hash(t, "photo:1"))
		require.Empty(t, f.document(t, "photo", "1"))
		p.syncParked(`SET extra_float_digits = -3; SET bytea_output = 'escape';` + values)
		arrived(t, p)
		p.sync(`DELETE FROM probe WHERE id = 1`)
	})

	f.step("a value that turns NULL is gone", func(t *testing.T, p pair) {
		mentions(t, f.document(t, "setting", "4"), `"ug"`)
		p.sync(`UPDATE setting SET tongue = NULL WHERE id = 4`)
		f.allHold(t, `SELECT tongue FROM setting WHERE id = 4`, "NULL")
		require.NotContains(t, f.hash(t, "setting:4"), "tongue")
		require.NotContains(t, f.document(t, "setting", "4"), `"ug"`)
	})

	f.step("constraints at the target need no operator", func(t *testing.T, p pair) {
		f.allHold(t, `SELECT * FROM unit ORDER BY id`, "2|8", "8|NULL")
		p.sync(`BEGIN;
			UPDATE peg SET tag = NULL WHERE id = 1; UPDATE peg SET tag = 'red' WHERE id = 2; UPDATE peg SET tag = 'blue' WHERE id = 1;
			INSERT INTO unit VALUES (4, NULL); UPDATE unit SET parent = 4 WHERE id = 2; DELETE FROM unit WHERE id = 8;
			UPDATE hall SET name = 'new';
			COMMIT`)
		f.allHold(t, `SELECT * FROM peg ORDER BY id`, "1|blue", "2|red")
		f.allHold(t, `SELECT * FROM unit ORDER BY id`, "2|4", "4|NULL")
		f.allHold(t, `SELECT desk.id, name FROM desk JOIN hall ON hall.id = desk.hall`, "1|new")
		mentions(t, p.Must("parked", "list"), "Nothing is parked")
	})

	f.step("a late message neither revives a record nor removes it", func(t *testing.T, p pair) {
		broker := p.Listen("seat/#", "_tidings/#")
		everywhere := func(who string) {
			for _, packet := range broker.Packets() {
				broker.Publish(packet.Topic, packet.Payload)
			}
			p.sync(`UPDATE hall SET name = left(md5(name), 9)`) // follows the copies through the broker
			f.allHold(t, `SELECT who FROM seat`, who)
			require.Equal(t, who, f.hash(t, "seat:1")["who"])
			require.Equal(t, who != "", f.document(t, "seat", "1") != "")
		}
		p.sync(`INSERT INTO seat VALUES (1, 'phantom')`)
		p.sync(`DELETE FROM seat`)
		everywhere("")
		p.sync(`INSERT INTO seat VALUES (1, 'returned')`)
		everywhere("returned")
	})

	f.step("merged and split rows follow their records, also to another scope", func(t *testing.T, p pair) {
		p.sync(`INSERT INTO kid VALUES (1, 'east', '{go,art,judo}'), (2, 'east', NULL), (3, 'east', '{}');
			INSERT INTO phone VALUES (7, 1, '555'), (8, 3, '666')`)
		require.Equal(t, "1", f.hash(t, "club:judo")["kid"])
		mentions(t, f.document(t, "club", "judo"), "judo")
		p.sync(`UPDATE phone SET kid = 2 WHERE id = 7; DELETE FROM phone WHERE id = 8;
			UPDATE kid SET school = 'west', clubs = '{art}' WHERE id = 1`)
		f.allHold(t, `SELECT id, school, num FROM profile ORDER BY id`, "1|west|NULL", "2|east|555", "3|east|NULL")
		for id, want := range map[string]map[string]string{
			"1": {"school": "west"}, "2": {"school": "east", "num": "555"}, "3": {"school": "east"},
		} {
			want["id"] = id
			require.Equal(t, want, f.hash(t, "profile:"+id))
			mentions(t, f.document(t, "profile", id), want["school"])
			require.Equal(t, id == "2", strings.Contains(f.document(t, "profile", id), "num"))
		}
		f.allHold(t, `SELECT name, kid FROM club`, "art|1")
		for _, club := range []string{"go", "art", "judo"} {
			require.Equal(t, club == "art", len(f.hash(t, "club:"+club)) > 0)
			require.Equal(t, club == "art", f.document(t, "club", club) != "")
		}
	})

	f.step("a parent may come in a later batch", func(t *testing.T, p pair) {
		p.syncParked(`ALTER TABLE unit DROP CONSTRAINT unit_parent_fkey; INSERT INTO unit VALUES (5, 6)`)
		p.sync(`INSERT INTO unit VALUES (6, NULL)`)
		f.allHold(t, `SELECT * FROM unit WHERE id > 4 ORDER BY id`, "5|6", "6|NULL")
	})

	f.step("records too large for a message arrive whole, and TRUNCATE removes only the subscriber's rows", func(t *testing.T, p pair) {
		p.sync(`INSERT INTO seat VALUES (2, repeat('课', 40000)), (3, repeat('q', 3000000))`)
		for id, want := range map[string]string{"2": strings.Repeat("课", 40_000), "3": strings.Repeat("q", 3_000_000)} {
			got := map[string]string{"redis": f.hash(t, "seat:"+id)["who"], "search": f.document(t, "seat", id)}
			for name, db := range f.sql {
				got[name] = db.In(t).Text(`SELECT who FROM seat WHERE id = ` + id)
			}
			for name, text := range got {
				require.True(t, strings.Contains(text, want), "%s holds %d bytes for seat %s", name, len(text), id)
			}
		}
		for _, db := range f.sql {
			db.In(t).Exec(`INSERT INTO seat VALUES (90, 'local')`)
		}
		require.NoError(t, f.redis.HSet(t.Context(), "seat:90", "who", "local").Err())
		p.sync(`BEGIN; TRUNCATE seat; INSERT INTO seat VALUES (2, 'again'); COMMIT`)
		f.allHold(t, `SELECT * FROM seat ORDER BY id`, "2|again", "90|local")
		require.ElementsMatch(t, []string{"seat:2", "seat:90"}, f.redis.Keys(t.Context(), "seat:*").Val())
		require.Empty(t, f.document(t, "seat", "3"))
		require.Equal(t, 4, strings.Count(p.Must("verify", "--delete-foreign"), `["90"] (repaired)`))
	})

	f.step("a document that does not fit its index is parked alone", func(t *testing.T, p pair) {
		p.sync(`INSERT INTO form VALUES (1, '{"bus": {"line": "K7"}}')`)
		p.syncParked(`INSERT INTO form VALUES (2, '{"bus": "none"}'), (3, '{"bike": true}')`)
		require.Len(t, p.parked("search"), 1)
		mentions(t, f.document(t, "form", "3"), "bike")
		poisoned := p.Status().Hub.Batch
		p.sync(`UPDATE form SET info = '{"bike": false}' WHERE id = 2`)
		p.Must("replay", fmt.Sprint(poisoned))
		p.Wait()
		require.Empty(t, p.parked("search"))
		mentions(t, f.document(t, "form", "2"), "bike")
	})

	f.step("verify agrees with every target", func(t *testing.T, p pair) {
		require.Equal(t, 5, strings.Count(p.Must("verify"), "found 0 differences"))
	})
}
