//go:build unix

package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// A player follows its club to another id or region, and goes when that does. The application notes each event in emitted.
const fullTables = `
CREATE TABLE club (id int PRIMARY KEY, region varchar(9) NOT NULL, serial bigint NOT NULL, UNIQUE (id, region));
CREATE TABLE player (id int PRIMARY KEY, club int NOT NULL, region varchar(9) NOT NULL,
	FOREIGN KEY (club, region) REFERENCES club (id, region) ON UPDATE CASCADE ON DELETE CASCADE);
CREATE TABLE emitted (tag varchar(30) PRIMARY KEY, region varchar(9), waits boolean, id varchar(36));`

const fullHubFile = `
store: ${STORE}
temporal: {address: "${TEMPORAL}"}
hub:
  source: ${SOURCE}
  entities:
    pupil: {table: pupil, scope: [region, school]}
    club: {table: club, scope: [region]}
    player: {table: player, scope: [region]}
    kid: {table: kid, evolve: true, shared: true}
    notice: {events: true, window: 1s}
    bell: {events: true}
  grants:
    north: {token: "${TOKEN}", evolve: true, %s}
    relay: {token: "${TOKEN}-relay", evolve: true, %s}
`

const fullFarFile = `
store: ${STORE}
temporal: {address: "${TEMPORAL}"}
`

const relayFile = `
store: ${STORE}
temporal: {address: "${TEMPORAL}"}
hub:
  follow: {feed: "${UPSTREAM}", token: "${TOKEN}-relay"}
`

// schoolFilter is both a rule's condition and SQL.
var schoolFilter = fmt.Sprint("school < ", schools-1)

// newFullRig returns a rig on servers of its own, which it lists by their part. Beside the pupils it has events, cascades
// and a table to migrate, and a relay with a third subscriber.
func newFullRig(t *testing.T, on combination, dice *rand.Rand) (*rig, map[string]*localserver.Process) {
	source, store := startSQLServer(t, on.source), testenv.PrivatePostgres(t)
	targetServer, newTarget := startTargets(t, on.target)
	broker, temporal := testenv.PrivateBroker(t, localserver.MosquittoOptions{}), testenv.PrivateTemporal(t)
	r := &rig{T: t, widened: map[string]bool{}, servers: servers{
		source: source.database(t), store: store.Database(t),
		broker: broker.URL(), temporal: temporal, engine: source.engine, capture: on.capture,
	}}
	r.source.Exec(r.engine.tables + fullTables + firstPupils())
	r.kid = newMigratedTable(r.source, r.engine.hasBinlog(), dice, "kid")

	all, north, relayed := newTarget(), newTarget(), newTarget()
	r.hub = r.newNode("", r.tap.filter, map[string]config.URL{"source": r.source.URL, "store": r.store.URL, "target": all.url})
	r.far = r.newConsumer("", map[string]config.URL{"store": store.Database(t).URL, "target": north.url})
	r.relay = r.newConsumer("", map[string]config.URL{"store": store.Database(t).URL, "target": relayed.url})
	r.replicas = []*replica{
		{name: "all", target: all, node: r.hub},
		{name: "north", target: north, node: r.far, region: "north"},
		{name: "relayed", target: relayed, node: r.relay},
	}
	for _, c := range r.replicas {
		r.rewrite(c)
	}
	r.start()
	return r, map[string]*localserver.Process{
		"source": source.process, "store": store.Process, "target": targetServer, "broker": broker.Process, "temporal": temporal.Process,
	}
}

func (r *rig) isFull() bool { return r.relay != nil }

// rewrite writes the file of a replica's site, with the present grants and rules.
func (r *rig) rewrite(c *replica) {
	file, feed := relayFile, ""
	switch c.node {
	case r.hub:
		file = withCapture(fmt.Sprintf(fullHubFile, r.grant("north", "north"), r.grant("relay", "")), r.capture)
	case r.far:
		file, feed = fullFarFile, `feed: "${UPSTREAM}", token: "${TOKEN}", scope: north, `
	}
	c.node.Rewrite(fmt.Sprintf("%ssubscribers:\n  %s: {%starget: \"${TARGET}\", rules: [%s]}\n", file, c.name, feed, c.rules()))
}

// grant covers what its consumer needs. A widened one also covers every scope and another entity.
func (r *rig) grant(name, scope string) string {
	const needed = "entities: [pupil, club, player, kid, notice"
	switch {
	case r.widened[name]:
		return needed + ", bell]"
	case scope == "":
		return needed + "]"
	}
	return needed + "], scope: " + scope
}

func (c *replica) rules() string {
	conditions := map[string]string{"pupil": schoolFilter, "notice": `scope != "nowhere"`}
	var rules []string
	for _, entity := range []string{"pupil", "club", "player", "kid", "notice"} {
		rule := fmt.Sprintf("entity: %s, table: %s%[1]s", entity, c.prefix)
		made := c.db != nil && entity == "pupil"
		if c.create && !made {
			rule += ", create: true"
		}
		if c.filtered && conditions[entity] != "" {
			rule += ", where: '" + conditions[entity] + "'"
		}
		rules = append(rules, "{"+rule+"}")
	}
	return strings.Join(rules, ", ")
}

// edit applies a change of one grant, or of one subscriber's rules.
func (r *rig) edit(dice *rand.Rand) {
	if dice.IntN(2) == 0 {
		r.editGrant([]string{"north", "relay"}[dice.IntN(2)])
		return
	}
	c := r.replicas[dice.IntN(len(r.replicas))]
	r.Logf("edit the rules of %s", c.name)
	c.filtered = !c.filtered
	r.rewrite(c)
	c.node.Must("apply")
}

func (r *rig) editGrant(name string) {
	r.Logf("edit the grant %s", name)
	r.widened[name] = !r.widened[name]
	r.rewrite(r.replicas[0])
	r.apply()
}

// migrate runs a random migration of kid. The writers go on between its steps.
func (a *application) migrate(dice *rand.Rand) {
	kinds := slices.Concat(toolMigrations, plainMigrations)
	kind := kinds[dice.IntN(len(kinds))]
	a.pause.Lock()
	defer a.pause.Unlock()
	kind.run(a.rig.kid, func() {
		a.pause.Unlock()
		defer a.pause.Lock()
		time.Sleep(200 * time.Millisecond)
	})
	a.rig.Logf("migrate: %s, which leaves %s", kind.name, a.rig.kid.list(column.definition))
}

// grantBehind kills a consumer, and changes its grant once it has missed an event. It must then reload.
func (a *application) grantBehind(part string, n *node, grant string) fault {
	r := a.rig
	return fault{kind: "change the grant behind", part: part, needsFlow: true, onProcess: true, strike: func() func() {
		n.process.Kill()
		since := a.commits.Load()
		testenv.Until(r, "the application writes on", func() bool { return a.commits.Load() > since+10 })
		r.hub.Wait()
		r.editGrant(grant)
		return n.process.Restart
	}}
}
