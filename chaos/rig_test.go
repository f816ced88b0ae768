//go:build unix

package chaos

import (
	"cmp"
	"os"
	"slices"
	"strconv"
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
	replicas []*replica // the hub's first
	tap      tap
	probes   int
	commands []*testsite.Process
	remedies []func() // those that must wait until every fault of a round is mended

	// Only a full rig has these.
	relay   *node
	kid     *migratedTable
	widened map[string]bool // by grant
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
	r.source.Exec(r.engine.tables + firstPupils())
	all, north := sqlTarget(r.all, postgreSQL), sqlTarget(r.north, postgreSQL)

	urls := map[string]config.URL{}
	for name, db := range map[string]*testenv.DB{"source": r.source, "store": r.store, "target": r.all} {
		urls[name] = db.URL
		if r.pooled {
			urls[name] = testenv.PgBouncer(t, db)
		}
	}
	r.hub = r.newNode(withCapture(hubFile, r.capture), r.tap.filter, urls)
	r.far = r.newConsumer(farFile, map[string]config.URL{"target": north.url})
	r.replicas = []*replica{{name: "all", target: all, node: r.hub}, {name: "north", target: north, node: r.far, region: "north"}}
	r.start()
	return r
}

func (r *rig) start() {
	for _, c := range r.replicas {
		c.node.process = c.node.Up()
	}
	r.flows()
}

// newNode returns a site that reaches each server through a link. Its file has their URLs as variables.
func (r *rig) newNode(file string, toBroker filter, urls map[string]config.URL, options ...testsite.Option) *node {
	n := &node{links: map[string]*link{}}
	for name, url := range urls {
		if !strings.HasPrefix(string(url), "sqlite:") {
			n.links[name], url = linkTo(r, unfiltered, url)
		}
		options = append(options, testsite.Var(strings.ToUpper(name), url))
	}
	var broker config.URL
	n.links["broker"], broker = linkTo(r, toBroker, r.broker)
	n.links["temporal"] = newLink(r, n.trap.filter, r.temporal.Address)
	n.Site = testsite.New(r.T, file, append(options, testsite.Broker(broker), testsite.Temporal(r.temporal),
		testsite.Var("TEMPORAL", n.links["temporal"].address), testsite.Var("TOKEN", "north-0123456789abcdef0123456789abcdef"))...)
	return n
}

// newConsumer returns a site that reads the hub's feed.
func (r *rig) newConsumer(file string, urls map[string]config.URL) *node {
	feed := newLink(r, unfiltered, r.hub.Address)
	n := r.newNode(file, unfiltered, urls, testsite.Var("UPSTREAM", "http://"+feed.address))
	n.links["hub"] = feed
	return n
}

// linksTo returns every site's link to a server, or to the hub.
func (r *rig) linksTo(name string) (links []*link) {
	for _, c := range r.replicas {
		if l := c.node.links[name]; l != nil {
			links = append(links, l)
		}
	}
	return links
}

// probe writes a row that belongs to no writer, and returns a function that tells where it has arrived.
func (r *rig) probe() (arrived func(*replica) bool) {
	r.probes++
	serial := strconv.Itoa(r.probes)
	r.source.Exec(`UPDATE pupil SET serial = ` + serial + ` WHERE id = 0`)
	return func(c *replica) bool { return c.probeSerial() == serial }
}

// flows waits until a new change has reached every target, and returns how long that took.
func (r *rig) flows() time.Duration {
	r.Helper()
	start, arrived := time.Now(), r.probe()
	for _, c := range r.replicas {
		testenv.Until(r, "a change reaches "+c.name, func() bool {
			ended := slices.ContainsFunc(r.replicas, func(c *replica) bool { return !c.node.process.Running() })
			require.False(r, ended, "a process has ended by itself")
			return arrived(c)
		})
	}
	return time.Since(start)
}

// flowsAnywhere reports whether a new change reaches some target in time.
func (r *rig) flowsAnywhere(timeout time.Duration) bool {
	arrived := r.probe()
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); {
		time.Sleep(timeout / 3)
		if slices.ContainsFunc(r.replicas, arrived) {
			return true
		}
	}
	return false
}

const (
	resumeLimit  = 15 * time.Second
	relayedLimit = 2 * resumeLimit // the relay may have to recover after the hub
)

// allowed returns a time limit. Beside other tests, which take the machine's time, it is thrice as long.
func allowed(limit time.Duration) time.Duration {
	if os.Getenv("ALONE") == "" {
		return 3 * limit
	}
	return limit
}

func (r *rig) flowsSoon(when string) {
	r.Helper()
	r.flowsWithin(resumeLimit, when)
}

func (r *rig) flowsWithin(limit time.Duration, when string) time.Duration {
	r.Helper()
	took := r.flows().Round(10 * time.Millisecond)
	r.Logf("a change took %v %s", took, when)
	assert.LessOrEqual(r, took, allowed(limit), "the flow resumed too late %s", when)
	return took
}
