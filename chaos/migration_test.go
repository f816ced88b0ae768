//go:build unix

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

const evolvingHubFile = `
store: ${STORE}
hub:
  source: ${SOURCE}
  entities: {kid: {table: kid, evolve: true}, club: {table: club, evolve: true}}
  grants: {far: {token: "${TOKEN}", evolve: true}}
subscribers:
  first: {target: "${FIRST}", rules: [{entity: kid, create: true}, {entity: club, create: true}]}
  second: {target: "${SECOND}", rules: [{entity: kid, create: true}, {entity: club, create: true}]}
  cache: {target: "${CACHE}", rules: [{entity: kid}, {entity: club}]}
  hook: {target: "${HOOK}", rules: [{entity: kid}, {entity: club}]}
`

const sleeperFile = `
store: ${STORE}
subscribers:
  sleeper: {feed: "${UPSTREAM}", token: "${TOKEN}", target: "${TARGET}", rules: [{entity: "*", create: true}]}
`

const (
	compareEvery = 3 // migrations
	wakeEvery    = 9
)

// evolution is a hub whose two tables are migrated, with a SQL target of each engine. The last is at a far site, which is mostly down.
type evolution struct {
	*testing.T
	dice         *rand.Rand
	capture      config.Capture
	source       *testenv.DB
	tables       []*migratedTable
	targets      []*testenv.DB
	schemaless   []target // Redis and a webhook, at the hub's site
	hub, sleeper *testsite.Site
	process      *testsite.Process // the hub's
}

// TestMigrations runs what migration tools do, and then random migrations up to a total of $MIGRATIONS.
func TestMigrations(t *testing.T) {
	t.Parallel()
	seed, count := uint64(setting(t, "SEED", 1)), setting(t, "MIGRATIONS", 12)
	for _, capture := range chosenCaptures(t) {
		for stream, engine := range []string{"PostgreSQL", "MariaDB"} {
			t.Run(engine+","+string(capture), func(t *testing.T) {
				t.Parallel()
				newEvolution(t, engine == "MariaDB", capture, rand.New(rand.NewPCG(seed, uint64(stream)))).run(count)
			})
		}
	}
}

func (e *evolution) run(count int) {
	kinds := slices.Concat(toolMigrations, plainMigrations)
	for done := 0; done < count; {
		stop := e.startWriters()
		for range compareEvery {
			kind := kinds[e.dice.IntN(len(kinds))]
			if done < wakeEvery {
				kind = kinds[done]
			}
			done++
			e.migrate(kind)
			if done == compareEvery+1 || done > wakeEvery && e.dice.IntN(5) == 0 {
				e.Log("kill the hub")
				e.process.Kill()
				e.process.Restart()
			}
		}
		stop()
		e.compare(e.hub, e.targets[:2]...)
		e.compareSchemaless()
		if done%wakeEvery == 0 || done >= count {
			e.wakeSleeper()
		}
	}
	if e.capture == config.CaptureLog {
		require.Empty(e, e.triggers())
		return
	}
	e.requireNoStrayTriggers()
	e.requireDroppedTriggerStaysDropped()
}

func newEvolution(t *testing.T, mariaDB bool, capture config.Capture, dice *rand.Rand) *evolution {
	e := &evolution{T: t, dice: dice, capture: capture}
	e.targets = []*testenv.DB{testenv.Postgres(t), testenv.MariaDB(t), testenv.SQLite(t)}
	dice.Shuffle(len(e.targets), func(i, j int) { e.targets[i], e.targets[j] = e.targets[j], e.targets[i] })
	if mariaDB {
		e.source = testenv.MariaDB(t)
	} else {
		e.source = testenv.Postgres(t)
	}
	for _, name := range []string{"kid", "club"} {
		e.tables = append(e.tables, newMigratedTable(e.source, mariaDB, dice, name))
	}
	e.schemaless = []target{redisTarget(t, testenv.Redis(t)), webhookTarget(t)}
	token := testsite.Var("TOKEN", "far-0123456789abcdef0123456789abcdef")
	e.hub = testsite.New(t, withCapture(evolvingHubFile, capture), token, testsite.Var("STORE", testenv.Postgres(t).URL),
		testsite.Var("SOURCE", e.source.URL), testsite.Var("FIRST", e.targets[0].URL), testsite.Var("SECOND", e.targets[1].URL),
		testsite.Var("CACHE", e.schemaless[0].url), testsite.Var("HOOK", e.schemaless[1].url))
	e.process = e.hub.Up()
	e.sleeper = testsite.New(t, sleeperFile, token, testsite.Var("STORE", testenv.Postgres(t).URL), testsite.NoBroker(),
		testsite.Var("UPSTREAM", e.hub.URL), testsite.Var("TARGET", e.targets[2].URL))
	e.sleeper.Must("apply")
	e.wakeSleeper()
	return e
}

// startWriters writes to each table until stop is called. No write may fail.
func (e *evolution) startWriters() (stop func()) {
	ctx, cancel := context.WithCancel(e.Context())
	var writers sync.WaitGroup
	for _, table := range e.tables {
		session, dice := e.source.Session(), rand.New(rand.NewPCG(e.dice.Uint64(), 0))
		writers.Go(func() {
			for sleep.For(ctx, 20*time.Millisecond) == nil {
				assert.NoError(e, table.write(session, dice), "a write of the application")
			}
		})
	}
	stop = func() {
		cancel()
		writers.Wait()
	}
	e.Cleanup(stop)
	return stop
}

func (e *evolution) migrate(kind migration) {
	table := e.tables[e.dice.IntN(len(e.tables))]
	table.Lock()
	defer table.Unlock()
	pause := func() {
		table.Unlock()
		defer table.Lock()
		time.Sleep(time.Duration(50+e.dice.IntN(3)*e.dice.IntN(600)) * time.Millisecond)
	}
	kind.run(table, pause)
	e.Logf("%s: %s, which leaves %s", table.name, kind.name, table.list(column.definition))
	pause()
}

// compare requires that once "tidings wait" returns, the targets have the source's rows in the source's present columns.
func (e *evolution) compare(site *testsite.Site, targets ...*testenv.DB) {
	e.Helper()
	site.Wait()
	for _, table := range e.tables {
		query := fmt.Sprintf("SELECT %s FROM %s ORDER BY 1", table.names(), table.name)
		want := e.source.Text(query)
		require.NotEmpty(e, want)
		for _, target := range targets {
			require.Equal(e, want, target.Text(query), "%s at %s", query, target.URL)
		}
	}
}

func (e *evolution) compareSchemaless() {
	e.Helper()
	for _, table := range e.tables {
		want := linesOf(e.source, fmt.Sprintf("SELECT %s FROM %s", table.names(), table.name))
		for _, to := range e.schemaless {
			got := to.rows(table.name, strings.Split(table.names(), ", ")...)
			lacks, has := beyond(want, got), beyond(got, want)
			require.Empty(e, append(lacks, has...), "%s (%s) at %s lacks %v and has %v", table.name, table.names(), to.url, lacks, has)
		}
	}
}

func (e *evolution) wakeSleeper() {
	e.Helper()
	process := e.sleeper.Start()
	e.compare(e.sleeper, e.targets[2])
	process.Stop()
}

// triggers returns a line "name|table" for each trigger of the source.
func (e *evolution) triggers() []string {
	const list = "SELECT trigger_name, event_object_table FROM information_schema.triggers WHERE trigger_schema = %s ORDER BY 2, 1"
	if e.tables[0].mariaDB {
		return strings.Fields(e.source.Text(fmt.Sprintf(list, "DATABASE()")))
	}
	return strings.Fields(e.source.Text(fmt.Sprintf(list, "'public'")))
}

func (e *evolution) requireNoStrayTriggers() {
	var tables []string
	for _, line := range e.triggers() {
		_, table, _ := strings.Cut(line, "|")
		tables = append(tables, table)
	}
	require.Equal(e, []string{"club", "club", "club", "kid", "kid", "kid"}, tables)
}

// requireDroppedTriggerStaysDropped migrates both tables after an administrator has dropped a trigger of one.
func (e *evolution) requireDroppedTriggerStaysDropped() {
	kid, club := e.tables[0], e.tables[1]
	name, _, _ := strings.Cut(e.triggers()[0], "|")
	if !club.mariaDB {
		name += " ON club"
	}
	e.source.Exec("DROP TRIGGER " + name)
	left := e.triggers()
	added := column{name: "last_added"}
	e.source.Exec(club.add(added) + kid.add(added))
	testenv.Until(e, "the other table is followed", func() bool { return e.targets[0].Try("SELECT last_added FROM kid") == nil })
	assert.Contains(e, e.hub.Run("status").Output(), strings.TrimSuffix(name, " ON club"))
	assert.Equal(e, left, e.triggers())
}
