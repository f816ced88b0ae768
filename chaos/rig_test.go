//go:build unix

package chaos

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func TestMain(m *testing.M) { testsite.Main(m) }

// Every write gives a row a higher serial. In each database, seen gets every state that pupil has had.
const tables = `
CREATE TABLE pupil (id int PRIMARY KEY, region text NOT NULL, school int NOT NULL, serial bigint NOT NULL);
CREATE TABLE seen (n bigserial, LIKE pupil);
CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS
	'BEGIN INSERT INTO public.seen (id, region, school, serial) SELECT NEW.*; RETURN NULL; END';
CREATE TRIGGER see AFTER INSERT OR UPDATE ON pupil FOR EACH ROW EXECUTE FUNCTION see();`

const hubFile = `
store: ${STORE}
temporal: {address: "${TEMPORAL}"}
hub:
  source: ${SOURCE}
  entities: {pupil: {table: pupil, scope: [region, school]}, notice: {events: true}}
  grants: {north: {token: "${TOKEN}", scope: north, entities: [pupil]}}
subscribers:
  all: {target: "${TARGET}", rules: [{entity: pupil}]}
`

const farFile = `
temporal: {address: "${TEMPORAL}"}
subscribers:
  north: {feed: "${UPSTREAM}", token: "${TOKEN}", scope: north, target: "${TARGET}", rules: [{entity: pupil}]}
`

// servers are what a rig runs on. It takes the package's shared ones for those left out.
type servers struct {
	source, store, all, north *testenv.DB
	broker                    config.URL
	temporal                  *localserver.Temporal
	engine                    *engine // the source's
	capture                   config.Capture
	pooled                    bool // the hub reaches its databases through PgBouncer
}

// rig is a hub with a subscriber of everything, and a far site that subscribes to the north.
type rig struct {
	*testing.T
	servers
	hub, far *node
	feed     *link
	tap      tap
	probes   int
	commands []*testsite.Process
}

// node is a site, its first process, and its links by the name of their server.
type node struct {
	*testsite.Site
	process *testsite.Process
	links   map[string]*link
	trap    trap
}

func newRig(t *testing.T, on servers) *rig {
	r := &rig{T: t, servers: on}
	r.engine = cmp.Or(r.engine, postgreSQL)
	for _, db := range []**testenv.DB{&r.source, &r.store, &r.all, &r.north} {
		if *db == nil {
			*db = testenv.Postgres(t)
		}
	}
	if r.broker == "" {
		r.broker = testenv.Broker(t)
	}
	if r.temporal == nil {
		r.temporal = testenv.Temporal(t)
	}
	r.all.Exec(tables)
	r.north.Exec(tables)
	r.source.Exec(r.engine.tables)

	databases := map[string]*testenv.DB{"source": r.source, "store": r.store, "target": r.all}
	r.hub = r.newNode(withCapture(hubFile, r.capture), r.tap.filter, databases)
	r.feed = newLink(t, unfiltered, r.hub.Address)
	r.far = r.newNode(farFile, unfiltered, map[string]*testenv.DB{"target": r.north}, testsite.Var("UPSTREAM", "http://"+r.feed.address))
	r.far.links["hub"] = r.feed
	r.hub.process = r.hub.Up()
	r.far.process = r.far.Up()
	r.flows()
	return r
}

func (r *rig) newNode(file string, toBroker filter, databases map[string]*testenv.DB, options ...testsite.Option) *node {
	n := &node{links: map[string]*link{}}
	var url config.URL
	for name, db := range databases {
		url = db.URL
		if r.pooled && db != r.north {
			url = testenv.PgBouncer(r.T, db)
		}
		n.links[name], url = linkTo(r, unfiltered, url)
		options = append(options, testsite.Var(strings.ToUpper(name), url))
	}
	n.links["broker"], url = linkTo(r, toBroker, r.broker)
	n.links["temporal"] = newLink(r, n.trap.filter, r.temporal.Address)
	n.Site = testsite.New(r.T, file, append(options, testsite.Broker(url), testsite.Temporal(r.temporal),
		testsite.Var("TEMPORAL", n.links["temporal"].address), testsite.Var("TOKEN", "north-0123456789abcdef0123456789abcdef"))...)
	return n
}

// probe writes a row that belongs to no writer, and returns a query that is true where it has arrived.
func (r *rig) probe() (arrived string) {
	r.probes++
	r.source.Exec(fmt.Sprintf(`UPDATE pupil SET serial = %d WHERE id = 0`, r.probes))
	return fmt.Sprintf(`SELECT count(*) FROM pupil WHERE id = 0 AND serial = %d`, r.probes)
}

// flows waits until a new change has reached both targets, and returns how long that took.
func (r *rig) flows() time.Duration {
	r.Helper()
	start, arrived := time.Now(), r.probe()
	for name, db := range map[string]*testenv.DB{"all": r.all, "north": r.north} {
		testenv.Until(r, "a change reaches "+name, func() bool {
			require.True(r, r.hub.process.Running() && r.far.process.Running(), "a process has ended by itself")
			return db.Text(arrived) == "1"
		})
	}
	return time.Since(start)
}

const resumeLimit = 15 * time.Second

func (r *rig) flowsSoon(when string) time.Duration {
	r.Helper()
	return r.flowsWithin(resumeLimit, when)
}

// flowsWithin is flows within a limit. Beside other tests, which take the machine's time, it allows thrice that.
func (r *rig) flowsWithin(limit time.Duration, when string) time.Duration {
	r.Helper()
	took := r.flows().Round(10 * time.Millisecond)
	if os.Getenv("ALONE") == "" {
		limit *= 3
	}
	r.Logf("a change took %v %s", took, when)
	assert.LessOrEqual(r, took, limit, "the flow resumed too late %s", when)
	return took
}

func rowsOf(db *testenv.DB, query string) map[string]bool {
	rows := map[string]bool{}
	for row := range strings.Lines(db.Text(query)) {
		rows[strings.TrimSpace(row)] = true
	}
	return rows
}

// beyond returns a few of the rows that another set lacks.
func beyond(rows, others map[string]bool) (found []string) {
	for row := range rows {
		if !others[row] && len(found) < 10 {
			found = append(found, row)
		}
	}
	return found
}

type copyOf struct {
	name, where string
	db          *testenv.DB
	node        *node
}

func (r *rig) copies() []copyOf {
	return []copyOf{
		{name: "all", db: r.all, node: r.hub},
		{name: "north", where: " WHERE region = 'north'", db: r.north, node: r.far},
	}
}

// converges requires that once "tidings wait" returns, each target has exactly its scope's rows.
func (r *rig) converges() {
	r.Helper()
	r.hub.Wait()
	r.far.Wait()
	for _, c := range r.copies() {
		r.requireEqual(c)
	}
}

func (r *rig) requireEqual(c copyOf) {
	r.Helper()
	want, got := rowsOf(r.source, `SELECT * FROM pupil`+c.where), rowsOf(c.db, `SELECT * FROM pupil`)
	require.Empty(r, append(beyond(want, got), beyond(got, want)...),
		"%s has not converged: it lacks %v and has %v", c.name, beyond(want, got), beyond(got, want))
}

// audit checks all that the targets and the broker have ever had against the source's committed history.
func (r *rig) audit() {
	r.Helper()
	const states = `SELECT id, region, school, serial FROM seen`
	for _, c := range r.copies() {
		assert.Empty(r, beyond(rowsOf(c.db, states), rowsOf(r.source, states+c.where)),
			"%s has held states that were never committed in its scope", c.name)
		assert.Empty(r, c.db.Text(`SELECT * FROM (SELECT id, lag(serial) OVER (PARTITION BY id ORDER BY n) AS was, serial FROM seen) s
			WHERE serial < was LIMIT 10`), "a version has gone back in %s", c.name)
	}
	sent := map[string]bool{}
	for place := range r.tap.sent.Range {
		sent[place.(string)] = true
	}
	assert.NotEmpty(r, sent)
	assert.Empty(r, beyond(sent, rowsOf(r.source, `SELECT id, region, school FROM seen`)),
		"records were published to scopes that they never belonged to")
}
