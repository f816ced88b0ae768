//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func TestEventsReachAWebhook(t *testing.T) {
	t.Parallel()
	bodies := make(chan string, 100)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "rude") {
			w.WriteHeader(http.StatusBadRequest)
		} else {
			bodies <- string(body)
		}
	}))
	defer service.Close()
	const config = `
hub:
  source: ${SOURCE}
  entities: {notice: {events: true}}
subscribers:
  bot:
    target: webhook+${SERVICE}
    webhook: {body: columns}
    rules: [{entity: notice, where: %s, columns: {_id: id, text.content: data.text, text.to: data.to}}]
`
	source := testenv.Postgres(t)
	s := testsite.New(t, fmt.Sprintf(config, "true"), testsite.Var("SOURCE", source.URL), testsite.Var("SERVICE", service.URL))
	s.Up()
	source.Exec(`SELECT tidings.emit('notice', '51', '{"text": "rude"}'),
		tidings.emit('notice', '51', '{"text": "kind", "to": ["li", 7]}')`)
	s.WaitParked()
	require.Len(t, bodies, 1)
	assert.JSONEq(t, `{"text": {"content": "kind", "to": ["li", 7]}}`, <-bodies)
	mentions(t, s.Must("parked", "list"), "400 Bad Request")

	s.Rewrite(fmt.Sprintf(config, `data.text != "rude"`))
	s.Must("apply")
	s.Wait()
	mentions(t, s.Must("parked", "list"), "Nothing is parked")
	assert.Empty(t, bodies, "a changed rule sends no event again")
}

func TestEventsReachATarget(t *testing.T) {
	t.Parallel()
	source, target := testenv.Postgres(t), testenv.Postgres(t)
	const config = `
hub:
  source: ${SOURCE}
  entities:
    notice: {events: true, window: 1s}
    flash: {events: true, expire: 1ms}
subscribers:
  inbox:
    scope: "51"
    target: ${TARGET}
    rules:
      - {entity: notice, table: inbox, columns: {id: id, body: 'data.text ?? join(map(data.events, #.text), "+")'}}
      - {entity: flash, table: inbox, columns: {id: id, body: data.text}}
`
	target.Exec(`CREATE TABLE inbox (id uuid PRIMARY KEY, body text, arrived timestamptz DEFAULT clock_timestamp());
		CREATE TABLE late (id uuid PRIMARY KEY, scope text, data jsonb); CREATE TABLE curious (LIKE late INCLUDING ALL)`)
	s := testsite.New(t, config, testsite.Var("SOURCE", source.URL), testsite.Var("TARGET", target.URL))
	s.Must("apply")
	const bodies = `SELECT body FROM inbox ORDER BY body`

	source.Exec(`
		SELECT tidings.emit('notice', '51/07', '{"text": "twin"}') FROM generate_series(1, 2);
		SELECT tidings.emit('notice', '52', '{"text": "elsewhere"}'), tidings.emit('flash', '51', '{"text": "stale"}');
		SELECT tidings.emit('notice', '51/07', json_build_object('text', t), merge_key => 'day') FROM unnest('{a,b,c}'::text[]) t;
		SELECT tidings.emit('notice', '51/08', '{"text": "apart"}', merge_key => 'day')`)
	p := s.Start()
	eventually(t, target, bodies, "a+b+c", "apart", "twin", "twin")

	twin := target.Text(`SELECT min(id::text) FROM inbox WHERE body = 'twin'`)
	mentions(t, s.Must("trace", "notice", twin), "event on", "subscriber inbox: taken")
	mentions(t, s.Must("rules", "try", "inbox", "notice", "--key", twin), `body = "twin"`)
	fails(t, s.Run("rules", "try", "inbox", "flash"), 1, "--event")
	mentions(t, s.Must("rules", "try", "inbox", "flash", "--event", `{"text": "made up"}`), `body = "made up"`)
	fails(t, s.Run("rules", "try", "inbox", "flash", "--event", `"text"`), 2, "JSON object")

	doomed := source.Text(`SELECT tidings.emit('notice', '51', '{"text": "cancelled"}', deliver_at => now() + interval '1 hour')`)
	due := source.Text(`SELECT (now() + interval '4 s')::text`)
	source.Exec(`SELECT tidings.emit('notice', '51', '{"text": "timed"}', deliver_at => '` + due + `')`)
	s.Wait()
	mentions(t, s.Must("events", "list"), doomed, "cancelled")
	s.Must("events", "cancel", strings.ToUpper(doomed))
	fails(t, s.Run("events", "cancel", doomed), 1, "no event")
	p.Kill()
	p.Restart()
	eventually(t, target, `SELECT (arrived >= '`+due+`')::text FROM inbox WHERE body = 'timed'`, "true")
	assert.Empty(t, s.Must("events", "list"))

	// A changed rule reloads the subscriber, which must neither lose the events that it has yet to get nor sweep out the old.
	s.Must("pause", "subscriber", "inbox")
	awaitStatus(t, s, "paused")
	source.Exec(`SELECT tidings.emit('notice', '51', '{"text": "waiting"}')`)
	testenv.Until(t, "the event to be logged", func() bool { return source.Text(`SELECT count(*) FROM tidings_store.record`) == "7" })
	s.Rewrite(strings.Replace(config, `"+"`, `"-"`, 1) + `
  late: {target: "${TARGET}", rules: [{entity: notice, table: late}]}
  curious: {target: "${TARGET}", past_events: true, rules: [{entity: notice, table: curious}]}
`)
	s.Must("apply")
	s.Must("resume", "subscriber", "inbox")
	s.Must("pause", "entity", "notice")
	source.Exec(`SELECT tidings.emit('notice', '51', '{"text": "resumed"}')`)
	eventually(t, source, `SELECT count(*) FROM tidings_store.pending`, "1")
	s.Must("resume", "entity", "notice")
	s.Wait()
	eventually(t, target, bodies, "a+b+c", "apart", "resumed", "timed", "twin", "twin", "waiting")
	assert.Equal(t, "1|8", target.Text(`SELECT (SELECT count(*) FROM late), (SELECT count(*) FROM curious)`))
	eventually(t, source, `
		SELECT channel, outcome, sum(events)::int FROM tidings_store.event_count
			WHERE channel IN ('hub', 'inbox') AND outcome <> 'scheduled' GROUP BY 1, 2 ORDER BY 1, 2`,
		"hub|cancelled|1", "hub|expired|1", "hub|merged|4", "hub|published|8", "inbox|delivered|7")
	scheduled := source.Text(`SELECT sum(events)::int FROM tidings_store.event_count WHERE channel = 'hub' AND outcome = 'scheduled'`)
	assert.Contains(t, []string{"1", "2"}, scheduled, "a slow hub may first see the timed event when it is due")
	mentions(t, s.Must("events", "count", "--scope", "52", "--last", "7d"), "notice  hub  published  1")
	s.Must("verify")
}
