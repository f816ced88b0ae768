//go:build unix

package e2e

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

// farSubscriber returns a site that only pulls from a hub, and has its store in its target.
func farSubscriber(t *testing.T, hub pair) pair {
	hub.Site = testsite.New(t, remoteSeatCopy, testsite.NoBroker(),
		testsite.Var("UPSTREAM", hub.URL), testsite.Var("TARGET", hub.target.URL))
	return hub
}

func TestAFarSubscriberFollowsRestores(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]string{"the store is restored with the source": "${SOURCE}", "the store is elsewhere": "${STORE}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			postgres := testenv.PrivatePostgres(t)
			hub := pair{source: postgres.Database(t), target: postgres.Database(t), t: t}
			hub.source.Exec(seatTable + `INSERT INTO seat VALUES (1, 'backed up')`)
			hub.target.Exec(seatTable + `INSERT INTO seat VALUES (77, 'local')`)
			hub.Site = testsite.New(t, seatHub+"store: "+store,
				testsite.Var("SOURCE", hub.source.URL), testsite.Var("STORE", postgres.Database(t).URL))
			hubProcess := hub.Up()
			far := farSubscriber(t, hub)
			farProcess := far.Up()
			far.Wait()
			sourceDump, targetDump := postgres.Dump(hub.source), postgres.Dump(hub.target)

			far.sync(`INSERT INTO seat SELECT n, 'doomed' FROM generate_series(100, 159) n; DELETE FROM seat WHERE id = 1`)
			farProcess.Stop()
			postgres.Restore(hub.target, targetDump)
			farProcess.Restart()
			far.Wait()
			far.holds(`SELECT who, count(*) FROM seat GROUP BY 1 ORDER BY 1`, "doomed|60", "local|1")

			_, cursor := pull(hub.Site, "", "")
			hubProcess.Stop()
			postgres.Restore(hub.source, sourceDump)
			hub.source.Exec(`INSERT INTO seat VALUES (100, 'second life');`)
			writer := hub.source.Session()
			for range 100 { // more changes than the lost history had
				writer.Exec(`UPDATE seat SET who = who WHERE id = 100`)
			}
			hubProcess.Restart()
			far.Wait()
			far.holds(seats, "1|backed up", "77|local", "100|second life")
			require.Equal(t, http.StatusGone, hub.Get("/v1/feed?cursor="+cursor, token).Status)
			mentions(t, hubProcess.Log(), "new epoch")
			fails(t, far.Run("verify"), 1, "found 1 difference", "never wrote")
		})
	}
}

func TestAChainDeliversAndALoopIsRefused(t *testing.T) {
	t.Parallel()
	x, y := newPair(t, seatTable, seatHub), newPair(t, seatTable, seatHub)
	x.Up()
	y.Up()
	follow := func(p pair, config string, variables ...testsite.Option) *testsite.Site {
		s := testsite.New(t, config, append(variables, testsite.Var("UPSTREAM", p.URL))...)
		s.Up()
		return s
	}
	toY := follow(x, remoteSeatCopy, testsite.Var("TARGET", y.source.URL))
	toZ := follow(y, remoteSeatCopy, testsite.Var("TARGET", y.target.URL))
	x.source.Exec(`INSERT INTO seat VALUES (1, 'passed on')`)
	toY.Wait()
	toZ.Wait()
	y.holds(seats, "1|passed on")

	refused := func(from, to pair) {
		t.Helper()
		s := testsite.New(t, remoteSeatCopy, testsite.Var("UPSTREAM", from.URL), testsite.Var("TARGET", to.source.URL))
		fails(t, s.Run("apply"), 2, "subscribers.copy", "in a loop")
	}
	refused(x, x)
	refused(y, x)
	z := newPair(t, seatTable, seatHub)
	z.Up()
	testsite.New(t, remoteSeatCopy, testsite.Var("UPSTREAM", y.URL), testsite.Var("TARGET", z.source.URL)).Must("apply")
	refused(z, x)

	// No plan can tell which rows "where" lets through. A lone change comes to rest all the same.
	toX := follow(y, strings.Replace(remoteSeatCopy, "entity: seat", "entity: seat, where: id > 0", 1),
		testsite.Var("TARGET", x.source.URL))
	round := func() (changes string) {
		toY.Wait()
		toX.Wait()
		const count = `SELECT count(*) FROM tidings.change`
		return x.source.Text(count) + " and " + y.source.Text(count)
	}
	round()
	x.source.Exec(`UPDATE seat SET who = 'echo'`)
	round()
	require.Equal(t, round(), round())
	require.Equal(t, "1|echo", x.source.Text(seats))
	require.Equal(t, "1|echo", y.source.Text(seats))
}

func TestTwoWaysNeedScopesOfTheirOwn(t *testing.T) {
	t.Parallel()
	const config = `
hub:
  source: ${SOURCE}
  entities: {seat: {table: seat, scope: [who]}}
  grants: {peer: {token: token-for-everything}}
`
	back := func(peer pair, scope string) string {
		return config + "subscribers: {back: {feed: '" + peer.URL + "', token: token-for-everything, " +
			"scope: '" + scope + "', target: '${SOURCE}', rules: [{entity: seat}]}}"
	}
	x, y := newPair(t, seatTable, config), newPair(t, seatTable, config)
	x.Rewrite(back(y, "y")) // y does not run yet
	x.Up()
	y.Rewrite(back(x, "y"))
	fails(t, y.Run("apply"), 2, "subscribers.back", "in a loop")
	y.Rewrite(back(x, "x"))
	y.Up()
	x.source.Exec(`INSERT INTO seat VALUES (1, 'x')`)
	y.source.Exec(`INSERT INTO seat VALUES (2, 'y')`)
	eventually(t, x.source, seats, "1|x", "2|y")
	eventually(t, y.source, seats, "1|x", "2|y")
	x.Must("apply")
}

func TestAFarSubscriberTakesMessagesFromTheBroker(t *testing.T) {
	t.Parallel()
	p := newPair(t, seatTable, seatHub)
	p.Up()
	var fed sync.Map // the bodies of the feed's answers
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: p.Address})
			r.Out.Header.Del("Accept-Encoding")
		},
		ModifyResponse: func(r *http.Response) error {
			body, err := httputil.DumpResponse(r, true)
			fed.Store(string(body), true)
			return err
		},
	})
	t.Cleanup(proxy.Close)
	cameByFeed := func(who string) bool {
		for body := range fed.Range {
			if strings.Contains(body.(string), who) {
				return true
			}
		}
		return false
	}
	p.sync(`INSERT INTO seat VALUES (1, 'first load')`)
	far := testsite.New(t, remoteSeatCopy, testsite.Var("UPSTREAM", proxy.URL), testsite.Var("TARGET", p.target.URL))
	far.Up()
	far.Wait()
	require.True(t, cameByFeed("first load"))

	// The slow timer may happen to fetch any one change first.
	testenv.Until(t, "a change arrives that the feed did not carry", func() bool {
		who := rand.Text()
		p.source.Exec(`UPDATE seat SET who = '` + who + `'`)
		eventually(t, p.target, seats, "1|"+who)
		return !cameByFeed(who)
	})
}
