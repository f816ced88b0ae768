//go:build unix

// Package e2e tests the built program against real servers, through what a user has: SQL, the config
// file, commands, MQTT, HTTP and Temporal. A test starts one site, and its subtests take turns on it.
package e2e

import (
	"flag"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them run at once than there are cores. -parallel overrides this.
	if err := flag.Set("test.parallel", fmt.Sprint(runtime.GOMAXPROCS(0)+2)); err != nil {
		panic(err)
	}
	testsite.Main(m)
}

const (
	token = "token-for-everything"

	seatTable = `CREATE TABLE seat (id int PRIMARY KEY, who text);`
	seats     = `SELECT id, who FROM seat ORDER BY id`
	seatHub   = `
hub:
  source: ${SOURCE}
  entities: {seat: {table: seat}}
  grants: {all: {token: token-for-everything}}
`
	seatCopy = `
subscribers:
  copy:
    target: ${TARGET}
    rules: [{entity: seat}]
`
	remoteSeatCopy = `
subscribers:
  copy:
    feed: ${UPSTREAM}
    token: token-for-everything
    target: ${TARGET}
    rules: [{entity: seat}]
`
)

// pair is a site whose file knows two PostgreSQL databases as ${SOURCE} and ${TARGET}.
type pair struct {
	*testsite.Site
	source, target *testenv.DB
	t              *testing.T
}

// newPair makes the same tables in both databases, and starts nothing.
func newPair(t *testing.T, tables, config string, options ...testsite.Option) pair {
	t.Helper()
	p := pair{source: testenv.Postgres(t), target: testenv.Postgres(t), t: t}
	p.source.Exec(tables)
	p.target.Exec(tables)
	p.Site = testsite.New(t, config,
		append([]testsite.Option{testsite.Var("SOURCE", p.source.URL), testsite.Var("TARGET", p.target.URL)}, options...)...)
	return p
}

// step runs a subtest that builds on the earlier ones, so a failure ends the test.
func (p pair) step(name string, test func(*testing.T, pair)) {
	p.t.Helper()
	if !p.t.Run(name, func(t *testing.T) { test(t, pair{p.In(t), p.source.In(t), p.target.In(t), t}) }) {
		p.t.FailNow()
	}
}

// sync commits statements at the source, and waits for the subscribers.
func (p pair) sync(statements string) {
	p.t.Helper()
	p.source.Exec(statements)
	p.Wait()
}

// syncParked is sync for statements after which records may be parked.
func (p pair) syncParked(statements string) {
	p.t.Helper()
	p.source.Exec(statements)
	p.WaitParked()
}

// syncUnpublishable is sync for statements that leave a record which the hub cannot publish.
func (p pair) syncUnpublishable(statements string) {
	p.t.Helper()
	p.source.Exec(statements)
	require.Contains(p.t, p.Run("wait").Stderr, "the hub cannot publish")
}

// holds requires the target's answer to a query.
func (p pair) holds(query string, rows ...string) {
	p.t.Helper()
	require.Equal(p.t, strings.Join(rows, "\n"), p.target.Text(query), query)
}

// mirrors requires that a table has the same rows on both sides, and has some.
func (p pair) mirrors(table string) {
	p.t.Helper()
	digest := fmt.Sprintf(`SELECT count(*), md5(string_agg(r::text, ',' ORDER BY r::text)) FROM %s r`, table)
	want := p.source.Text(digest)
	require.NotEqual(p.t, "0|NULL", want)
	require.Equal(p.t, want, p.target.Text(digest), table)
}

// fails requires a command's exit code and some texts in its output.
func fails(t *testing.T, r testsite.Result, code int, texts ...string) {
	t.Helper()
	require.Equal(t, code, r.Code, r.Output())
	mentions(t, r.Output(), texts...)
}

func mentions(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		require.Contains(t, output, text)
	}
}

// eventually waits for a database's answer to a query, where "tidings wait" cannot be used.
func eventually(t *testing.T, db *testenv.DB, query string, rows ...string) {
	t.Helper()
	testenv.Until(t, fmt.Sprintf("%s gives %q", query, rows), func() bool { return db.Text(query) == strings.Join(rows, "\n") })
}

// awaitStatus waits until the status says something.
func awaitStatus(t *testing.T, s *testsite.Site, text string) (status string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log(status)
		}
	}()
	testenv.Until(t, "the status says "+text, func() bool {
		status = s.Must("status")
		return strings.Contains(status, text)
	})
	return status
}

// describe writes each entry as "SCOPE OP KEY".
func describe(messages []wire.Message) (lines []string) {
	for _, m := range messages {
		for _, e := range m.Entries {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %s", m.Scope, e.Op, strings.Join(e.Key, ","))))
		}
	}
	return lines
}

// pull reads the feed to its end, from a cursor or from the start.
func pull(s *testsite.Site, query, cursor string) (all []wire.Message, next string) {
	for {
		page, messages := s.Feed(query+"&cursor="+cursor, token)
		all = append(all, messages...)
		cursor = page.Cursor
		if page.CaughtUp {
			return all, cursor
		}
	}
}

// receive waits until a listener has a number of entries past its first packets, and returns those packets.
func receive(t *testing.T, l *testsite.Listener, after, entries int) (packets []testsite.Packet, messages []wire.Message) {
	t.Helper()
	testenv.Until(t, fmt.Sprintf("%d entries come from the broker", entries), func() bool {
		packets, messages = l.Packets()[after:], nil
		for _, packet := range packets {
			m, err := wire.ParseMessage(packet.Payload)
			require.NoError(t, err)
			messages = append(messages, m)
		}
		return len(describe(messages)) >= entries
	})
	return packets, messages
}
