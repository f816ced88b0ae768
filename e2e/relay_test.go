//go:build unix

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

const relayConfig = `
store: ${STORE}
hub:
  follow: {feed: "${UPSTREAM}", token: relay-0123456789abcdef, scope: "${SCOPE}"}
  archive: {keep_log: 1ms, keep_removals: 1d}
  grants: {next: {token: relay-0123456789abcdef, scope: "${SCOPE}"}}
`

func newRelay(t *testing.T, upstream *testsite.Site, scope, more string, options ...testsite.Option) *testsite.Site {
	return testsite.New(t, relayConfig+more, append(options,
		testsite.Var("STORE", testenv.Postgres(t).URL), testsite.Var("UPSTREAM", upstream.URL), testsite.Var("SCOPE", scope))...)
}

func TestAChainOfRelaysConverges(t *testing.T) {
	t.Parallel()
	source, school := testenv.Postgres(t), testenv.Postgres(t)
	source.Exec(`
		CREATE TABLE pupil (id bigint PRIMARY KEY, city text, district text, school text, name text, fee numeric);
		INSERT INTO pupil VALUES (1, '51', '07', 'a/b', '林', 1.10), (2, '51', '07', '102', 'Bo', NULL),
			(3, '52', '07', 'a/b', 'Cy', 0), (4, '51', '07', 'a/b', '', 4)`)
	province := testsite.New(t, `
hub:
  source: ${SOURCE}
  archive: {keep_log: 1ms, keep_removals: 1d}
  entities:
    pupil: {table: pupil, code: 1, scope: [city, district, school], exclude: [city], critical: [name], content: [name]}
    notice: {events: true}
  grants: {next: {token: relay-0123456789abcdef, scope: "51"}}
`, testsite.Var("SOURCE", source.URL))
	province.Up()
	city := newRelay(t, province, "51", "")
	cityProcess := city.Up()
	district := newRelay(t, city, "51/07", `
subscribers:
  school:
    scope: 51/07/a%2Fb
    target: ${TARGET}
    rules: [{entity: pupil, create: true}, {entity: notice, create: true}]
`, testsite.Var("TARGET", school.URL))
	district.Up()
	holds := func(want string) {
		t.Helper()
		district.Wait()
		assert.Equal(t, want, school.Text(`SELECT id, name, fee FROM pupil ORDER BY id`))
	}
	holds("1|林|1.10\n4||4")

	heard := district.Listen("pupil/#")
	source.Exec(`UPDATE pupil SET name = 'Lin' WHERE id = 1; SELECT tidings.emit('notice', '51/07/a%2Fb', '{"n": 1}')`)
	holds("1|Lin|1.10\n4||4")
	var update wire.Message
	for after := 0; len(update.Entries) == 0 || update.Entries[0].Op != wire.Update; after++ { // the load may reach the broker late
		_, messages := receive(t, heard, after, 1)
		update = messages[0]
	}
	assert.Equal(t, district.Hub, update.Hub)
	assert.Equal(t, 41, update.Entries[0].Type)
	assert.JSONEq(t, `{"name": "林"}`, string(update.Entries[0].Old))

	// The city is away for longer than the province keeps its log, and misses moves within its own scope.
	cityProcess.Stop()
	source.Exec(`
		UPDATE pupil SET school = '102' WHERE id = 1; UPDATE pupil SET school = 'a/b' WHERE id = 2;
			UPDATE pupil SET city = '51' WHERE id = 3;
		DELETE FROM pupil WHERE id = 4; SELECT tidings.emit('notice', '51/07/a%2Fb', '{"n": 2}')`)
	province.Wait()
	testenv.Until(t, "the log to be pruned", func() bool {
		province.Must("archive")
		return source.Text(`SELECT count(*) FROM tidings_store.message`) == "0"
	})
	cityProcess.Restart()
	holds("2|Bo|NULL\n3|Cy|0")
	assert.Equal(t, "1\n2", school.Text(`SELECT data::json ->> 'n' FROM notice ORDER BY 1`))

	source.Exec(`ALTER TABLE pupil RENAME fee TO dues; ALTER TABLE pupil ADD grade int NOT NULL DEFAULT 7`)
	province.Must("apply", "--publish", "pupil.dues", "--publish", "pupil.grade")
	district.Wait()
	assert.Equal(t, "2|NULL|7\n3|0|7", school.Text(`SELECT id, dues, grade FROM pupil ORDER BY id`), "what the operator names flows on")
	assert.NotContains(t, district.Get("/v1/feed?entities=pupil", "relay-0123456789abcdef").Body, `"fee"`)

	loop := testsite.New(t, relayConfig+"  name: "+province.Hub+"\n",
		testsite.Var("STORE", testenv.Postgres(t).URL), testsite.Var("UPSTREAM", district.URL), testsite.Var("SCOPE", "51/07"))
	fails(t, loop.Run("apply"), 2, "hub.follow", "outside the loop")
}

func TestARelayFollowsTheMigrationsThatItSleptThrough(t *testing.T) {
	t.Parallel()
	source, school := testenv.Postgres(t), testenv.Postgres(t)
	source.Exec(`
		CREATE TABLE kid (id int PRIMARY KEY, name varchar(5), note text); INSERT INTO kid VALUES (1, 'an', 'x')`)
	province := testsite.New(t, `
hub:
  source: ${SOURCE}
  tables: {include: ["*"]}
  grants: {next: {token: relay-0123456789abcdef, evolve: true}}
`, testsite.Var("SOURCE", source.URL))
	province.Up()
	city := testsite.New(t, `
store: ${STORE}
hub:
  follow: {feed: "${UPSTREAM}", token: relay-0123456789abcdef}
subscribers:
  school: {target: "${TARGET}", rules: [{entity: "*", create: true}]}
`, testsite.Var("STORE", testenv.Postgres(t).URL), testsite.Var("UPSTREAM", province.URL), testsite.Var("TARGET", school.URL))
	process := city.Up()
	city.Wait()
	process.Stop()

	for _, migration := range []string{
		`ALTER TABLE kid RENAME name TO given; ALTER TABLE kid DROP note`,
		`ALTER TABLE kid ALTER id TYPE bigint, ADD name text DEFAULT 'new'; INSERT INTO kid VALUES (3000000000, 'bo', 'b');
		 CREATE TABLE club (id int PRIMARY KEY, title text); INSERT INTO club VALUES (1, 'chess')`,
	} {
		source.Exec(migration)
		province.Wait()
	}
	process.Restart()
	city.Wait()
	assert.Equal(t, "1|an|new|x\n3000000000|bo|b|NULL", school.Text(`SELECT id, given, name, note FROM kid ORDER BY id`))
	assert.Equal(t, "1|chess", school.Text(`SELECT id, title FROM club`))
}
