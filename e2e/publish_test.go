//go:build unix

package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/testing/testenv"
)

const (
	pupilTable = `CREATE TABLE pupil (id int PRIMARY KEY, name text, note text, pin text, city text, district text, school text);
		CREATE TABLE badge (id int PRIMARY KEY, name text, rversion bigint)`
	pupilHub = `
hub:
  source: ${SOURCE}
  entities:
    pupil: {table: pupil, code: 6, scope: [city, district, school], exclude: [pin], critical: [name], content: [name]}
    badge: {table: badge, rversion: rversion}
  grants:
    all: {token: token-for-everything}
    harbour: {token: token-for-the-harbour, scope: 3302/05}
subscribers:
  district: {scope: 3302/05, target: "${TARGET}", rules: [{entity: pupil, table: district, create: true}]}
  east: {scope: 3302/05/1, target: "${TARGET}", rules: [{entity: pupil, table: east, create: true}]}
  west: {scope: 3302/05/2, target: "${TARGET}", rules: [{entity: pupil, table: west, create: true}]}
  badges: {target: "${TARGET}", rules: [{entity: badge}]}
`
	placed = `SELECT 'district', id FROM district UNION SELECT 'east', id FROM east UNION SELECT 'west', id FROM west ORDER BY 1, 2`
)

func TestWhatConsumersSee(t *testing.T) {
	t.Parallel()
	p := newPair(t, pupilTable, pupilHub)
	p.Up()
	p.Wait()
	broker := p.Listen("pupil/#")
	broker.IgnoreRepeats()

	// publish commits statements and returns what a plain MQTT client then receives.
	publish := func(p pair, entries int, statements string) []wire.Message {
		p.t.Helper()
		seen := len(broker.Packets())
		p.sync(statements)
		packets, messages := receive(p.t, broker, seen, entries)
		for i, packet := range packets {
			require.Equal(p.t, "pupil/"+string(messages[i].Scope), packet.Topic)
			require.EqualValues(p.t, 1, packet.QoS)
			require.LessOrEqual(p.t, len(packet.Payload), 100_000)
		}
		return messages
	}

	p.step("many changes to a record make one entry", func(t *testing.T, p pair) {
		messages := publish(p, 1, `INSERT INTO pupil VALUES (1, 'Mo', NULL, 'PIN-4471', '3302', '05', '1');
			UPDATE pupil SET note = 'a'; UPDATE pupil SET note = 'b'`)
		require.Equal(t, []string{"3302/05/1 insert 1"}, describe(messages))
		require.Equal(t, p.Hub, messages[0].Hub)
		require.Equal(t, 16, messages[0].Entries[0].Type)
		mentions(t, string(messages[0].Entries[0].Data), `"note":"b"`)

		schema := p.Get("/v1/schemas/"+messages[0].Schema, token).Body
		mentions(t, schema, `"note"`)
		require.NotContains(t, schema, `"pin"`)
	})

	p.step("updates are ordinary, critical or not sent", func(t *testing.T, p pair) {
		p.sync(`UPDATE pupil SET pin = 'PIN-9052'`)
		require.Equal(t, 36, publish(p, 1, `UPDATE pupil SET note = 'c'`)[0].Entries[0].Type)
		critical := publish(p, 1, `UPDATE pupil SET name = 'Mo Lan'`)[0].Entries[0]
		require.Equal(t, 46, critical.Type)
		require.JSONEq(t, `{"name": "Mo"}`, string(critical.Old))
		require.Len(t, broker.Packets(), 3)
		require.Equal(t, "46", p.source.Text(`SELECT type FROM tidings.change ORDER BY id DESC LIMIT 1`))
	})

	p.step("rversion turns odd at the source and stays even on the wire", func(t *testing.T, p pair) {
		for _, change := range []string{`INSERT INTO badge VALUES (1, 'bronze')`, `UPDATE badge SET name = 'silver'`} {
			p.sync(change)
			eventually(t, p.source, `SELECT rversion % 2 FROM badge`, "1")
			p.holds(`SELECT rversion + 1 FROM badge`, p.source.Text(`SELECT rversion FROM badge`))
		}
		require.Equal(t, "2", p.source.Text(`SELECT count(*) FROM tidings.change WHERE type % 10 <> 6 OR type < 10`),
			"marking makes no change")
	})

	p.step("an excluded column is in no message and not in the store", func(t *testing.T, p pair) {
		messages, _ := pull(p.Site, "", "")
		require.Contains(t, fmt.Sprint(messages), "Mo Lan")
		require.NotContains(t, fmt.Sprint(messages), "PIN-")
		for _, packet := range broker.Packets() {
			require.NotContains(t, string(packet.Payload), "PIN-")
		}
		var kept strings.Builder
		for table := range strings.Lines(p.source.Text(`SELECT schemaname || '.' || tablename FROM pg_tables
			WHERE schemaname LIKE 'tidings%'`)) {
			kept.WriteString(p.source.Text("TABLE " + table))
		}
		require.Contains(t, kept.String(), "Mo Lan")
		require.NotContains(t, kept.String(), "PIN-")
		require.NotContains(t, kept.String(), fmt.Sprintf("%x", "PIN-"))
	})

	p.step("a record that moves leaves one topic and arrives on another", func(t *testing.T, p pair) {
		publish(p, 1, `INSERT INTO pupil VALUES (2, 'Bo', NULL, NULL, '3302', '05', '1')`)
		messages := publish(p, 3, `UPDATE pupil SET school = '2' WHERE id = 1; DELETE FROM pupil WHERE id = 2`)
		require.ElementsMatch(t, []string{"3302/05/1 leave 1", "3302/05/1 delete 2", "3302/05/2 insert 1"}, describe(messages))
		p.holds(placed, "district|1", "west|1")
	})

	p.step("any scope has a legal topic", func(t *testing.T, p pair) {
		messages := publish(p, 1, `INSERT INTO pupil VALUES (3, 'Xi', NULL, NULL, '3302', NULL, '#1/+')`)
		require.Equal(t, []string{"3302/_/%231%2F%2B insert 3"}, describe(messages))
	})

	p.step("a message has at most 50 entries and 100,000 bytes", func(t *testing.T, p pair) {
		require.Len(t, publish(p, 101, `INSERT INTO pupil
			SELECT n, 'n', NULL, NULL, '3302', '09', '1' FROM generate_series(100, 200) n`), 3)
		require.Len(t, publish(p, 4, `UPDATE pupil SET note = repeat('文', 15000) WHERE id BETWEEN 100 AND 103`), 2)
	})

	p.step("the feed serves a grant's holder, inside the grant", func(t *testing.T, p pair) {
		for _, path := range []string{"/v1/feed", "/v1/barrier"} {
			require.Equal(t, http.StatusUnauthorized, p.Get(path, "").Status)
			require.Equal(t, http.StatusUnauthorized, p.Get(path, "token-of-no-grant-at-all").Status)
		}
		require.Equal(t, http.StatusForbidden, p.Get("/v1/feed?scope=3302", "token-for-the-harbour").Status)
		require.Equal(t, http.StatusBadRequest, p.Get("/v1/feed?since=yesterday", token).Status)
		_, messages := p.Feed("", "token-for-the-harbour")
		require.Len(t, describe(messages), 1)
		require.EqualValues(t, "3302/05/2", messages[0].Scope)
		for _, path := range []string{"/healthz", "/readyz"} {
			require.Equal(t, http.StatusOK, p.Get(path, "").Status)
		}
	})

	p.step("a long poll ends with the next change in its scope", func(t *testing.T, p pair) {
		_, cursor := pull(p.Site, "scope=3302/05", "")
		written := make(chan error, 1)
		go func() { written <- p.source.Try(`SELECT pg_sleep(0.2); UPDATE pupil SET note = 'polled' WHERE id = 1`) }()
		_, messages := p.Feed("scope=3302/05&wait=50s&cursor="+cursor, token)
		require.NoError(t, <-written)
		require.Equal(t, []string{"3302/05/2 update 1"}, describe(messages))
	})

	p.step("tail shows live messages", func(t *testing.T, p pair) {
		tail := p.Spawn("tail", "pupil", "--scope", "3302/05")
		testenv.Until(t, "tail prints an update", func() bool {
			p.sync(`UPDATE pupil SET note = 'tailed ' || clock_timestamp() WHERE id IN (1, 3)`)
			return tail.Stdout() != ""
		})
		tail.Stop()
		mentions(t, tail.Stdout(), p.Prefix+"pupil/3302/05/2", "update", "tailed")
		require.NotContains(t, tail.Stdout(), "Xi")
	})

	p.step("trace follows a record to each subscriber", func(t *testing.T, p pair) {
		trace := p.Must("trace", "pupil", "1")
		mentions(t, trace, "type 46", " on "+p.Prefix+"pupil/3302/05/2")
		require.Regexp(t, `subscriber west: written\n.*row \S+ of west`, trace)
		require.Regexp(t, `subscriber east: .*removed`, trace)
		fails(t, p.Run("trace", "pupils", "1"), 2, "pupils")
	})

	p.step("malformed and foreign messages are counted and skipped", func(t *testing.T, p pair) {
		genuine := broker.Packets()[0]
		foreign := bytes.Replace(genuine.Payload, []byte(p.Hub), []byte("another"), 1)
		for _, payload := range [][]byte{[]byte("\xff not JSON"), []byte(`{"v": 99}`), genuine.Payload[:40], foreign} {
			broker.Publish(genuine.Topic, payload)
		}
		testenv.Until(t, "four messages are skipped", func() bool {
			subscribers := p.Status().Subscribers
			return subscribers[0].Skipped == 4 && subscribers[1].Skipped == 4 && subscribers[2].Skipped == 0
		})
		p.sync(`UPDATE pupil SET school = '1' WHERE id = 1`)
		p.holds(placed, "district|1", "east|1")
	})

	p.step("TRUNCATE reaches every scope and spares the target's own rows", func(_ *testing.T, p pair) {
		p.target.Exec(`INSERT INTO east (id) VALUES (900)`)
		p.sync(`BEGIN; TRUNCATE pupil; INSERT INTO pupil (id, city, district, school)
			VALUES (3, '3302', '05', '2'), (4, '3302', '05', '1'); COMMIT`)
		p.holds(placed, "district|3", "district|4", "east|4", "east|900", "west|3")
	})
}
