package console_test

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

const allWell = "Everything is up to date"

var markupAndSpace = regexp.MustCompile(`(\s*<[^>]*>)+\s*|\s+`)

// shows returns a page's text, without its markup, once that matches a pattern.
func (u user) shows(path, pattern string) (text string) {
	u.t.Helper()
	wanted := regexp.MustCompile(pattern)
	defer func() {
		if !wanted.MatchString(text) {
			u.t.Log(text)
		}
	}()
	testenv.Until(u.t, path+" matches "+pattern, func() bool {
		text = markupAndSpace.ReplaceAllString(u.get(path).text, " ")
		return wanted.MatchString(text)
	})
	return text
}

// service starts a web server that gives every request the same status.
func service(t *testing.T, status int) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
	t.Cleanup(server.Close)
	return server.URL
}

// newPupils returns a site that is not yet running, whose hub has two pupils in the scope "a" and one in "b".
func newPupils(t *testing.T, rest string, options ...testsite.Option) school {
	s := school{source: testenv.Postgres(t)}
	s.source.Exec(`
		CREATE TABLE pupil (id int PRIMARY KEY, city text, name text);
		INSERT INTO pupil VALUES (1, 'a', 'Ada'), (2, 'a', 'Grace'), (3, 'b', 'Emmy')`)
	s.Site = testsite.New(t, `
hub:
  source: ${SOURCE}
  entities: {pupil: {table: pupil, scope: [city]}}
`+rest, append(options, testsite.Var("SOURCE", s.source.URL))...)
	return s
}

func TestStatesOfSubscribers(t *testing.T) {
	t.Parallel()
	mysql := testenv.MariaDB(t)
	mysql.Exec(`CREATE TABLE pupil (id int PRIMARY KEY, city text, name text)`)
	s := newPupils(t, `
subscribers:
  mysql: {scope: a, target: "${MYSQL}", rules: [{entity: pupil}]}
  redis: {scope: b, target: "${REDIS}", rules: [{entity: pupil}]}
  hook: {scope: b, target: "webhook+${HOOK}", rules: [{entity: pupil}]}
`, testsite.Var("MYSQL", mysql.URL), testsite.Var("REDIS", testenv.Redis(t)), testsite.Var("HOOK", service(t, http.StatusOK)))
	s.Up()
	admin, other := s.signedIn(t, "ada", "--admin"), s.signedIn(t, "bea", "--scope", "b")
	admin.shows("/", allWell+`.* Broker up .* Temporal up .* mysql up to date .* hook up to date .* redis up to date`)
	admin.shows("/", `Totals by day entries that the hub has logged`)

	admin.post("/entities/pupil/pause", "paused", "true")
	s.source.Exec(`UPDATE pupil SET name = upper(name)`)
	for _, name := range []string{"mysql", "redis", "hook"} {
		admin.shows("/subscribers/"+name, name+` behind .* pupil.*paused.* Lag [1-9]`)
	}
	admin.shows("/entities", `pupil paused`)
	assert.NotContains(t, admin.post("/entities/pupil/pause", "paused", "false").text, "No process runs it")
	s.Wait()

	s.Must("verify", "redis")
	admin.shows("/subscribers/redis", `Proven equal 2\d\d\d-`)
	admin.shows("/entities", `pupil up to date .* ago`)
	mysql.Exec(`UPDATE pupil SET name = 'Tampered'`)
	require.NotZero(t, s.Run("verify", "mysql").Code)
	admin.shows("/", `A target differs from the source .* mysql Differences that its last verification left: 2\..* needing attention: 1`)
	admin.shows("/subscribers/mysql", `mysql different .* Differences 2`)
	assert.NotContains(t, other.shows("/", allWell), "mysql")
	s.Run("verify", "mysql", "--repair")
	admin.shows("/", allWell)

	admin.post("/subscribers/redis/pause", "paused", "true")
	admin.shows("/", `Part of the sync is paused`)
	assert.NotContains(t, admin.post("/subscribers/redis/pause", "paused", "false").text, "No process runs it")

	mysql.Exec(`RENAME TABLE pupil TO pupil_old`)
	admin.shows("/", `The sync is stalled .* stalled mysql .*pupil`)
	assert.NotContains(t, other.shows("/", allWell), "mysql")
	assert.NotContains(t, other.get("/errors").text, "mysql")
}

func TestSearchServerDown(t *testing.T) {
	t.Parallel()
	s := newPupils(t, `subscribers: {search: {target: "opensearch+${SEARCH}", rules: [{entity: pupil, create: true}]}}`,
		testsite.Var("SEARCH", service(t, http.StatusServiceUnavailable)))
	s.Run("apply")
	s.Start()
	admin := s.signedIn(t, "ada", "--admin")
	admin.shows("/subscribers/search", `search (unknown|stalled) .*503.* Batch unknown Lag unknown Parked unknown Proven equal never`)
	assert.NotContains(t, admin.shows("/", `needing attention: 1`), allWell)
	assert.NotContains(t, admin.shows("/errors", `search · unknown · Its target cannot be asked`), "No record is parked")
	assert.NotContains(t, admin.shows("/errors?subscriber=search", `could not be read`), "No record is parked")
}

func TestRemoteConsumersReason(t *testing.T) {
	t.Parallel()
	s := newPupils(t, "  grants: {east: {token: "+grantToken+", scope: a}}")
	s.Up()
	admin, other := s.signedIn(t, "ada", "--admin"), s.signedIn(t, "bea", "--scope", "b")
	admin.shows("/", "Up to date, apart from grants that were never seen")

	target := testenv.Postgres(t)
	target.Exec(`CREATE TABLE learner (id int PRIMARY KEY, city text, name text)`)
	testsite.New(t, `
subscribers:
  far: {feed: "${UPSTREAM}", token: `+grantToken+`, scope: a, target: "${TARGET}", rules: [{entity: pupil, table: learner}]}
`, testsite.Var("UPSTREAM", s.URL), testsite.Var("TARGET", target.URL), testsite.NoBroker()).Up()
	testenv.Until(t, "the pupils arrive", func() bool { return target.Text(`SELECT count(*) FROM learner`) == "2" })
	target.Exec(`DROP TABLE learner`)
	s.source.Exec(`UPDATE pupil SET name = upper(name)`)
	admin.shows("/", `The sync is stalled .* stalled east · \S*far .*learner`)
	admin.shows("/subscribers?show=troubled", `east · \S*far stalled .*learner`)
	assert.NotRegexp(t, `\beast\b|learner`, other.shows("/", allWell))
}

func TestBrokerAndTemporalDown(t *testing.T) {
	t.Parallel()
	broker, temporal := testenv.PrivateBroker(t, localserver.MosquittoOptions{}), testenv.PrivateTemporal(t)
	target := testenv.SQLite(t)
	s := newPupils(t, `subscribers: {copy: {target: "${TARGET}", rules: [{entity: pupil, create: true}]}}`,
		testsite.Var("TARGET", target.URL), testsite.Broker(broker.URL()), testsite.Temporal(temporal))
	s.Up()
	admin := s.signedIn(t, "ada", "--admin")
	admin.shows("/", allWell)

	broker.Stop()
	s.source.Exec(`UPDATE pupil SET name = 'Hopper' WHERE id = 2`)
	testenv.Until(t, "the change arrives", func() bool { return target.Text(`SELECT name FROM pupil WHERE id = 2`) == "Hopper" })
	admin.shows("/", `The broker is down .* Broker down .* Temporal up .* copy up to date`)

	temporal.Kill()
	text := admin.shows("/", `Temporal is down .* Temporal down since`)
	assert.Equal(t, 1, strings.Count(text, "down Temporal Changes wait until"), text)
	assert.NotContains(t, text, "up to date")
	admin.get("/language?to=zh")
	admin.shows("/", `Temporal 已中断`)
}
