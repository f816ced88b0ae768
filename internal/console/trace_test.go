package console_test

import (
	"fmt"
	"html"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

const tracedConfig = `
hub:
  source: ${SOURCE}
  entities:
    pupil:
      table: pupil
      query: SELECT p.id, p.district, p.name, c.title FROM pupil p JOIN class c ON c.id = p.class
      scope: [district]
      watch: {class: {keys: "SELECT id FROM pupil WHERE class = :id"}}
    notice: {events: true, window: 1s}
    flash: {events: true, expire: 1ms}
subscribers:
  north: {scope: north, target: "${NORTH}", rules: [{entity: pupil, create: true}, {entity: notice, create: true}]}
  south: {scope: south, target: "${SOUTH}", rules: [{entity: pupil, create: true}]}
`

func TestTrace(t *testing.T) {
	t.Parallel()
	s := school{source: testenv.Postgres(t), north: testenv.SQLite(t), south: testenv.SQLite(t)}
	s.source.Exec(`
		CREATE TABLE class (id int PRIMARY KEY, title text);
		CREATE TABLE pupil (id int PRIMARY KEY, district text, name text, class int);
		INSERT INTO class VALUES (1, 'a'), (2, 'b');
		INSERT INTO pupil VALUES (1, 'north', 'Ada', 1), (2, 'south', 'Grace', 2), (3, 'north', 'Emmy', 2)`)
	s.Site = testsite.New(t, tracedConfig, testsite.Var("SOURCE", s.source.URL), testsite.Var("NORTH", s.north.URL),
		testsite.Var("SOUTH", s.south.URL), testsite.Var("LATE", testenv.SQLite(t).URL))
	s.process = s.Up()
	admin := s.signedIn(t, "ada", "--admin")
	for _, step := range []struct {
		name string
		run  func(*testing.T, school, user)
	}{
		{"changes and scopes", traceChanges}, {"a paused or stalled entity", traceHeldBack}, {"events", traceEvents},
		{"waiting events", listWaitingEvents}, {"the log's bounds", searchLogBounds}, {"a stopped hub", traceStopped},
	} {
		t.Run(step.name, func(t *testing.T) {
			s := s
			s.Site = s.In(t)
			s.source = s.source.In(t)
			step.run(t, s, admin.in(t))
		})
	}
}

var tags = regexp.MustCompile(`(?:<[^>]*>|\s)+`)

// traced waits until the text of a trace page matches a pattern, and returns that text.
func (u user) traced(entity, key, pattern string) (text string) {
	u.t.Helper()
	wanted := regexp.MustCompile(pattern)
	defer func() {
		if !wanted.MatchString(text) {
			u.t.Log(text)
		}
	}()
	testenv.Until(u.t, "the trace matches "+pattern, func() bool {
		text = html.UnescapeString(tags.ReplaceAllString(u.get("/trace?entity="+entity+"&key="+key).html, " "))
		return wanted.MatchString(text)
	})
	return text
}

func traceChanges(t *testing.T, s school, admin user) {
	admin.traced("pupil", "1", `north written .* south outside the scope .* came from a load, a resync or an audit`)
	admin.traced("pupil", "99", `north not found`)

	s.source.Exec(`UPDATE class SET title = 'c' WHERE id = 1`)
	s.Wait()
	assert.NotContains(t, admin.traced("pupil", "1", `north written .* update · in the watched table class`), "a resync")
	assert.NotContains(t, admin.traced("pupil", "3", `north written`), "watched table")
	assert.Regexp(t, `(?s)of the watched table class.*subscriber north: written\n.*subscriber south: outside the scope`,
		s.Must("trace", "pupil", "1"))

	scoped := s.signedIn(t, "sam", "--scope", "south")
	hidden := scoped.traced("pupil", "1", `south not found`)
	assert.Equal(t, scoped.traced("pupil", "9", `south not found`), strings.ReplaceAll(hidden, "pupil 1", "pupil 9"))

	s.source.Exec(`BEGIN; TRUNCATE class; INSERT INTO class VALUES (1, 'c'), (2, 'd'); COMMIT`)
	admin.traced("pupil", "2", `south written .* the whole table`)
}

func traceHeldBack(t *testing.T, s school, admin user) {
	s.Wait()
	admin.post("/entities/pupil/pause", "paused", "true")
	s.source.Exec(`UPDATE pupil SET district = 'south' WHERE id = 1`)
	admin.traced("pupil", "1", `north on its way Its entity is paused.* south on its way`)
	admin.traced("pupil", "3", `north written`)
	admin.post("/entities/pupil/pause", "paused", "false")
	admin.traced("pupil", "1", `north removed .* south written`)

	s.source.Exec(`ALTER TABLE class RENAME title TO label; UPDATE pupil SET name = 'Amalie' WHERE id = 3`)
	admin.traced("pupil", "3", `north on its way .*title`)
	s.source.Exec(`ALTER TABLE class RENAME label TO title`)
	admin.traced("pupil", "3", `north written`)
}

func traceEvents(t *testing.T, s school, admin user) {
	emit := func(entity, more string) string {
		return fmt.Sprintf(`tidings.emit('%s', 'north', '{}'::jsonb%s)`, entity, more)
	}
	sent := s.source.Text(`SELECT ` + emit("notice", ""))
	merging := emit("notice", ", merge_key => 'k'")
	digest, merged, _ := strings.Cut(s.source.Text(`SELECT `+merging+` || ' ' || `+merging), " ")
	waiting := s.source.Text(`SELECT ` + emit("notice", ", deliver_at => now() + interval '1 day'"))
	expired := s.source.Text(`SELECT ` + emit("flash", "") + ` || pg_sleep(0.01)::text`) // it commits after its deadline

	admin.traced("notice", sent, `north taken`)
	admin.traced("notice", merged, `north taken .* merged It went out in the digest `+digest)
	admin.traced("flash", expired, `expired It expired before the hub`)
	admin.traced("notice", waiting, `north waiting It waits for its time`)
	s.Must("events", "cancel", waiting)
	admin.traced("notice", waiting, `north cancelled`)

	scoped := s.signedIn(t, "sue", "--scope", "south")
	for _, id := range []string{sent, merged, waiting} {
		assert.NotContains(t, scoped.traced("notice", id, `not found`), "north")
	}

	s.Rewrite(tracedConfig + `  late: {target: "${LATE}", rules: [{entity: notice, create: true}]}` + "\n")
	s.Must("apply")
	later := s.source.Text(`SELECT ` + emit("notice", ""))
	admin.traced("notice", later, `late taken`)
	assert.Contains(t, admin.traced("notice", sent, `late not received`), "north taken")
}

func listWaitingEvents(t *testing.T, s school, admin user) {
	s.source.Exec(`SELECT tidings.emit('notice', 'a/b/c/d', '{}'::jsonb, deliver_at => now() + interval '1 day')
		FROM generate_series(1, 55)`)
	const path = "/events?period=week&scope=a%2Fb%2Fc%2Fd"
	first := admin.await(path, `rel="next"`)
	assert.Contains(t, first.text, "counted only for scopes of up to three levels")
	assert.Contains(t, first.text, "The counts of a/b/c")
	assert.NotContains(t, s.signedIn(t, "deb", "--scope", "a/b/c/d").get("/events").text, "The counts of")
	assert.Equal(t, 2, s.Run("events", "count", "--scope", "a/b/c/d").Code)
	assert.Contains(t, s.Run("events", "list", "--limit", "50").Stderr, "More events wait")

	ids := listed(func(path string) string { return admin.get(path).html }, path, regexp.MustCompile(`name="id" value="([^"]+)"`))
	require.Len(t, ids, 55)
	found := admin.get(path + "&key=" + ids[54])
	assert.Equal(t, 1, strings.Count(found.html, `name="id"`))

	next := regexp.MustCompile(`name="next" value="([^"]+)"`).FindStringSubmatch(found.text)[1]
	after := admin.post("/events/cancel", "id", ids[54], "next", next)
	assert.Contains(t, after.text, "No waiting event has this key.")
	assert.Contains(t, after.text, `value="a/b/c/d"`)
}

func searchLogBounds(t *testing.T, s school, admin user) {
	logged, err := time.Parse(time.DateTime, s.source.Text(`SELECT to_char(logged_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS')
		FROM tidings_store.batch WHERE entries > 0 ORDER BY number LIMIT 1`))
	require.NoError(t, err)
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04", time.DateTime} {
		assert.Contains(t, admin.get("/history?key=2&until="+url.QueryEscape(logged.Format(layout))).text, ">pupil 2<", layout)
	}
	assert.Contains(t, admin.get("/history?until=2020-01-01").text, "The log starts at")
	assert.Contains(t, admin.get("/history?key=99").text, "Nothing in the log matches")

	s.source.Exec(`UPDATE tidings_store.hub SET log_from = head`)
	pruned := admin.get("/history?key=2").text
	assert.Contains(t, pruned, "The log starts at")
	assert.NotContains(t, pruned, "Nothing in the log matches")
}

func traceStopped(t *testing.T, s school, _ user) {
	s.process.Stop()
	s.source.Exec(`UPDATE class SET title = 'e' WHERE id = 2`)
	assert.Contains(t, s.Must("trace", "pupil", "3"), "subscriber north: on its way. No process runs the hub")
	assert.Contains(t, s.Must("trace", "pupil", "1"), "subscriber south: written")
}
