//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func TestNeitherTheBrokerNorASubscriberHoldsUpTheRest(t *testing.T) {
	t.Parallel()
	broker := testenv.PrivateBroker(t,
		localserver.MosquittoOptions{Options: localserver.Options{Settings: []string{"max_queued_messages 10"}}})
	p := newPair(t, seatTable, seatHub+seatCopy+`
  other: {target: "${TARGET}", rules: [{entity: seat, table: other, create: true}]}`, testsite.Broker(broker.URL()))
	p.Up("--only", "hub")
	copying, other := p.Start("--only", "copy"), p.Start("--only", "other")
	p.Wait()

	p.step("a dead subscriber delays nobody", func(t *testing.T, p pair) {
		other.Kill()
		p.source.Exec(`INSERT INTO seat VALUES (1, 'prompt')`)
		p.Wait("copy")
		p.holds(seats, "1|prompt")
		fails(t, p.Run("wait", "other", "--timeout", "300ms"), 1, "other")
		other.Restart()
		p.Wait()
		p.holds(`TABLE other`, "1|prompt")
		other.Stop()
	})

	p.step("what overflowed the broker's queue comes from the feed", func(t *testing.T, p pair) {
		copying.Freeze()
		p.source.Exec(`INSERT INTO seat SELECT n, 'flood' FROM generate_series(10, 6009) n`)
		testenv.Until(t, "the broker drops messages", func() bool { return strings.Contains(broker.Log(), "messages are being dropped") })
		copying.Thaw()
		eventually(t, p.target, `SELECT count(*) FROM seat`, "6001")
		p.mirrors("seat")
	})

	p.step("a subscriber is killed between receiving and committing", func(t *testing.T, p pair) {
		lock := p.target.Session()
		lock.Exec(`BEGIN; LOCK seat`)
		p.source.Exec(`UPDATE seat SET who = 'again' WHERE id > 5000`)
		eventually(t, p.target, `SELECT count(*) FROM pg_stat_activity
			WHERE datname = current_database() AND wait_event_type = 'Lock'`, "1")
		copying.Kill()
		lock.Exec(`ROLLBACK`)
		copying.Restart()
		p.Wait("copy")
		p.mirrors("seat")
	})

	p.step("batches and the feed go on while the broker is down", func(t *testing.T, p pair) {
		_, cursor := pull(p.Site, "", "")
		broker.Kill()
		for id := 2; id <= 4; id++ {
			p.source.Exec(fmt.Sprintf(`INSERT INTO seat VALUES (%d, 'unheard')`, id))
			page, messages := p.Feed("wait=50s&cursor="+cursor, token)
			require.Equal(t, []string{fmt.Sprint("insert ", id)}, describe(messages))
			cursor = page.Cursor
		}
		p.Wait("copy")
		p.mirrors("seat")
		mentions(t, awaitStatus(t, p.Site, broker.Address), "unpublished batches 3")
		fails(t, p.Run("status", "--check"), 1, "broker: down", "subscriber copy: up to date")
		p.Must("archive")
		require.Equal(t, "2\n3\n4", p.source.Text(`SELECT cid FROM tidings.change ORDER BY cid`), "an unsent change is not archived")

		require.NoError(t, broker.Restart(t.Context()))
		awaitStatus(t, p.Site, "unpublished batches 0")
	})
}

func TestTheLastMessageIsLostWithItsMarker(t *testing.T) {
	t.Parallel()
	deaf := testenv.PrivateBroker(t, localserver.MosquittoOptions{ACL: "topic write #"}) // acknowledges all, and delivers nothing
	p := newPair(t, seatTable, seatHub+seatCopy, testsite.Broker(deaf.URL()))
	p.Up()
	p.Wait()
	p.source.Exec(`INSERT INTO seat VALUES (1, 'last word')`)
	eventually(t, p.target, seats, "1|last word")
}

// connect returns a function that runs a statement on one connection, and gives its rows as text.
func connect(t *testing.T, url config.URL) func(statement string) string {
	conn, err := pgconn.Connect(t.Context(), string(url))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Conn().Close() })
	return func(statement string) string {
		results, err := conn.Exec(t.Context(), statement).ReadAll()
		require.NoError(t, err)
		return fmt.Sprintf("%s", results[0].Rows)
	}
}

func TestTwoProcessesShareAPoolerWithTheApplication(t *testing.T) {
	t.Parallel()
	source, target := testenv.Postgres(t), testenv.Postgres(t)
	source.Exec(seatTable)
	target.Exec(seatTable)
	pooled := testenv.PgBouncer(t, source)
	p := pair{testsite.New(t, seatHub+seatCopy, testsite.Var("SOURCE", pooled), testsite.Var("TARGET", target.URL)), source, target, t}
	application := connect(t, pooled)
	// PgBouncer itself sets the name, and every transaction its own properties.
	const settings = `SELECT name, setting FROM pg_settings WHERE source = 'session' AND name !~ '^(application_name|transaction_)'`
	before := application(settings)
	first := p.Up()
	p.Wait()

	// Only the first process runs when the batch starts, so it is the one that dies in it.
	reached, release := holdTransform(t, source)
	application(`INSERT INTO seat VALUES (1, 'shared')`)
	reached()
	first.Freeze()
	release()
	p.Start("--listen", testsite.FreeAddress(t))
	first.Kill()
	application(`INSERT INTO seat VALUES (2, 'survived')`)
	p.Wait()
	p.holds(seats, "1|shared", "2|survived")
	for range 10 {
		require.Equal(t, before, application(settings))
	}
	eventually(t, source, `SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database
		WHERE locktype = 'advisory' AND datname = current_database()`, "0")
}

func TestUnreachableServersAreNamedWithoutPasswordsAndRetried(t *testing.T) {
	t.Parallel()
	const password = "sesame-7Qx"
	postgres := testenv.PrivatePostgres(t)
	broker := testenv.PrivateBroker(t, localserver.MosquittoOptions{Passwords: map[string]string{"hub": password}})
	source, target := postgres.Database(t), postgres.Database(t)
	source.Exec(seatTable)
	target.Exec(seatTable)
	withPassword := func(u config.URL) string { return strings.Replace(string(u), "@", ":"+password+"@", 1) }
	require.Contains(t, withPassword(source.URL), password)
	p := pair{testsite.New(t, seatHub+seatCopy+`mqtt: {url: "${BROKER}", username: hub, password: `+password+`}`,
		testsite.Var("SOURCE", withPassword(source.URL)), testsite.Var("TARGET", withPassword(target.URL)),
		testsite.Var("BROKER", broker.URL()),
	), source, target, t}
	printed := p.Must("plan") + p.Must("apply") + p.Must("export") + p.Must("status") + p.Must("status", "--json")
	source.Exec(`INSERT INTO seat VALUES (1, 'patient')`)

	postgres.Stop()
	broker.Stop()
	process := p.Spawn("run", "--verbose")
	for _, command := range []string{"check", "plan", "apply", "status", "export", "uninstall"} {
		r := p.Run(command)
		fails(t, r, 1, postgres.Address)
		printed += r.Output()
	}
	process.AwaitLog(postgres.Address)
	postgres.Restart()
	process.AwaitLog(broker.Address)
	printed += awaitStatus(t, p.Site, broker.Address)
	require.NoError(t, broker.Restart(t.Context()))
	p.Wait()
	p.holds(seats, "1|patient")

	postgres.Kill()
	postgres.Restart()
	p.sync(`UPDATE seat SET who = 'still here'`)
	p.holds(seats, "1|still here")

	require.NoError(t, postgres.Freeze())
	process.Stop() // exits with 0 although no server answers
	require.NoError(t, postgres.Thaw())
	for _, secret := range []string{password, token, "patient"} {
		require.NotContains(t, printed+process.Log(), secret)
	}
}

func TestTemporalIsWaitedFor(t *testing.T) {
	t.Parallel()
	temporal := testenv.PrivateTemporal(t)
	p := newPair(t, seatTable, seatHub+seatCopy, testsite.Temporal(temporal))
	temporal.Kill()
	p.Up()
	p.source.Exec(`INSERT INTO seat VALUES (1, 'queued')`)
	mentions(t, awaitStatus(t, p.Site, temporal.Address), "stalled", "backlog 1")
	require.Equal(t, http.StatusOK, p.Get("/healthz", "").Status)
	require.Equal(t, http.StatusServiceUnavailable, p.Get("/readyz", "").Status)
	require.NoError(t, temporal.Restart(t.Context()))
	p.Wait()
	p.holds(seats, "1|queued")

	testenv.Until(t, "all is well", func() bool { return p.Run("status", "--check").Code == 0 })
	temporal.Kill()
	awaitStatus(t, p.Site, "Temporal: down")
	fails(t, p.Run("status", "--check"), 1, "not all is well", temporal.Address)
}
