package sourcetest

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

var notice = config.Entity{Name: "notice", Events: true, Code: 7}

// emit returns a statement that emits an event. deliverAt and mergeKey are SQL expressions; the other arguments are text.
func (r *Rig) emit(entity, scope, payload, deliverAt, mergeKey string) string {
	return fmt.Sprintf("SELECT %s(%s, %s, %s, %s, %s)", r.Engine.Emit,
		r.Engine.Literal(entity), r.Engine.Literal(scope), r.Engine.Literal(payload), deliverAt, mergeKey)
}

func (r *Rig) emitNow(scope, payload string) string {
	return r.emit("notice", scope, payload, "NULL", "NULL")
}

func eventsComeInOrder(r *Rig) {
	r.DB.Exec("CREATE TABLE seat (id int PRIMARY KEY)")
	r.Apply(notice, config.Entity{Name: "seat"})
	assert.Equal(r.T, source.NewEventEntity(notice, r.Entities[1].Schema.Engine), r.Entities[0])
	assert.Empty(r.T, r.Plan())
	assert.Empty(r.T, r.Findings(source.Fault, source.Drift))

	const payload = `{"z": "林's \"😀\"\n", "a": [123456789012345678901234567890.123456789012345678900, 1e40]}`
	app := r.DB.Session()
	app.Exec("BEGIN; " + r.emitNow("5101", `{"text": "never"}`) + "; ROLLBACK; BEGIN")
	first := app.Text(r.emitNow("5101/07", payload))
	app.Exec("INSERT INTO seat VALUES (1)")
	second := app.Text(r.emitNow("5101/07", payload))
	third := app.Text(r.emit("notice", "", "{}", "'2031-02-03 04:05:06.789"+r.Engine.UTC+"'", "'fees'"))
	assert.Zero(r.T, r.Backlog())
	app.Exec("COMMIT")
	assert.Regexp(r.T, "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$", first)
	assert.NotEqual(r.T, first, second)

	taken := r.Scan(10, nil).List
	for _, c := range taken {
		if c.Event != nil {
			assert.WithinDuration(r.T, time.Now(), c.Event.At, 10*time.Minute)
			c.Event.At = time.Time{}
		}
	}
	want := []source.Change{
		{Entity: "notice", Op: source.Insert, Key: wire.Key{first}, Event: &source.Event{Scope: "5101/07", Data: payload}},
		{Entity: "seat", Op: source.Insert, Key: wire.Key{"1"}},
		{Entity: "notice", Op: source.Insert, Key: wire.Key{second}, Event: &source.Event{Scope: "5101/07", Data: payload}},
		{Entity: "notice", Op: source.Insert, Key: wire.Key{third}, Event: &source.Event{
			Data: "{}", DeliverAt: time.Date(2031, 2, 3, 4, 5, 6, 789e6, time.UTC), MergeKey: "fees",
		}},
	}
	if r.FromLog() { // whose changes follow the work table's
		want = []source.Change{want[0], want[2], want[3], want[1]}
	}
	assert.Equal(r.T, want, taken)

	r.Notify()
	assert.Equal(r.T, 3+r.inWorkTable(1), r.Archive())
	traces, err := r.Source.History(r.T.Context(), r.Entities[0], wire.Key{first}, 9)
	require.NoError(r.T, err)
	require.Len(r.T, traces, 1)
	assert.Equal(r.T, 17, traces[0].Type)
	assert.True(r.T, traces[0].Archived)
}

// sized returns an object of exactly that many bytes.
func sized(bytes int) string { return `{"":"林` + strings.Repeat("x", bytes-len(`{"":"林"}`)) + `"}` }

func nested(levels int) string {
	return strings.Repeat(`{"a":`, levels-1) + "{}" + strings.Repeat("}", levels-1)
}

func badEventsAreRefused(r *Rig) {
	r.DB.Exec("CREATE TABLE seat (id int PRIMARY KEY)")
	r.Apply(notice, config.Entity{Name: "seat"})
	call := "SELECT " + r.Engine.Emit
	for mention, calls := range map[string][]string{
		"not an entity of events": {
			r.emit("seat", "", "{}", "NULL", "NULL"), r.emit("Notice", "", "{}", "NULL", "NULL"),
			r.emit("notice ", "", "{}", "NULL", "NULL"), r.emit(strings.Repeat("n", 999), "", "{}", "NULL", "NULL"),
			call + "(NULL, '', '{}', NULL, NULL)",
		},
		"JSON object": {
			r.emitNow("", "[]"), r.emitNow("", `"a"`), r.emitNow("", "null"), r.emitNow("", ""), r.emitNow("", "{"),
			r.emitNow("", `{"a": 1}, "b": {}`), r.emitNow("", `{"a": 01}`), r.emitNow("", `{"a": 1.}`), r.emitNow("", `{"a": -}`),
			r.emitNow("", `{"a": 1e}`), r.emitNow("", `{"a": "\x"}`),
			r.emitNow("", `{"a": "\ud800"}`), r.emitNow("", "{\"a\": \"\n\"}"), r.emitNow("", `{"a": [1,]}`), r.emitNow("", `{"a": NaN}`),
			r.emitNow("", nested(32)), r.emitNow("", nested(10_000)), call + "('notice', '', NULL, NULL, NULL)",
		},
		"65536 bytes":   {r.emitNow("", sized(wire.MaxEventBytes+1))},
		"scope is NULL": {call + "('notice', NULL, '{}', NULL, NULL)"},
		"too long":      {r.emitNow(strings.Repeat("林", 167), "{}"), r.emitNow(strings.Repeat("a/", 33), "{}")},
		"merge key":     {r.emit("notice", "", "{}", "NULL", "'"+strings.Repeat("林", 67)+"'")},
		"deliver_at":    {r.emit("notice", "", "{}", r.Engine.InvalidTime, "NULL")},
	} {
		for _, statement := range calls {
			assert.ErrorContains(r.T, r.DB.Try(statement), mention, "%.200s", statement)
		}
	}
	assert.Zero(r.T, r.Backlog())

	r.DB.Exec(r.emit("notice", strings.Repeat("+", 500), sized(wire.MaxEventBytes), "NULL", "'"+strings.Repeat("k", 200)+"'"))
	r.DB.Exec(r.emitNow(strings.Repeat("a/", 32), nested(31)))
	assert.Len(r.T, r.Changes(), 2)
}

func eventScopesAreThoseOfTheWire(r *Rig) {
	r.Apply(notice)
	for _, scope := range []string{
		"", "/", "a//b/", "_/a", "#", "+", "a/#", "a/+/b", "/+/", "a+b", "#1", "++", "a/#\n", "\n#", "a\n+\nb", "# ",
		"%", "a%", "%2", "%2/5", "%zz", "%25", "%2f%FF", "%25%", "%２５", "林/😀", `a\b'"`,
	} {
		err := r.DB.Try(r.emitNow(scope, "{}"))
		if _, refused := wire.ParseScope(scope); refused != nil {
			assert.Regexp(r.T, "wildcard|stray percent", err, "%q", scope)
		} else if assert.NoError(r.T, err, "%q", scope) {
			assert.Equal(r.T, scope, r.Scan(9, nil).List[0].Event.Scope)
		}
	}
}

func repeatedNamesKeepTheLast(r *Rig) {
	r.Apply(notice)
	r.DB.Exec(r.emitNow("", `{"b": 1, "a": [{"n": 1, "n": 12345678901234567890123}], "b": "\u6797"}`))
	assert.Equal(r.T, `{"a":[{"n":12345678901234567890123}],"b":"林"}`, r.Scan(9, nil).List[0].Event.Data)
}

func eventsAreBoundedByBytes(r *Rig) {
	r.DB.Exec("CREATE TABLE digit (d int); INSERT INTO digit VALUES (1), (2), (3), (4), (5)")
	r.Apply(notice)
	r.DB.Exec(r.emitNow("", sized(wire.MaxEventBytes)) + " FROM digit a, digit b, digit c, digit d")
	ids := map[string]bool{}
	scans := 0
	for drained := false; !drained; scans++ {
		taken := r.Scan(100_000, nil)
		for _, c := range taken.List {
			ids[c.Key[0]] = true
		}
		drained = taken.Drained
	}
	assert.Len(r.T, ids, 625)
	assert.Greater(r.T, scans, 1)
}

func originKeepsWaitingEvents(r *Rig) {
	r.DB.Exec("CREATE TABLE seat (id int PRIMARY KEY)")
	r.Apply(notice, config.Entity{Name: "seat"})
	r.DB.Exec(r.emitNow("", `{"published": true}`))
	assert.Len(r.T, r.Changes(), 1)
	r.Notify()
	r.DB.Exec("INSERT INTO seat VALUES (1)")
	waiting := r.DB.Text(r.emitNow("", "{}"))
	r.StartOver()
	r.StartOver()
	assert.Equal(r.T, []string{"insert notice " + waiting}, r.Changes())
	r.Notify()
	assert.Equal(r.T, 2+r.inWorkTable(1), r.Archive())
}

func emitFollowsTheDefinitions(r *Rig) {
	r.DB.Exec("CREATE TABLE notice (id int PRIMARY KEY)")
	r.Apply(config.Entity{Name: "notice", Content: []string{"id"}})
	r.DB.Exec("INSERT INTO notice VALUES (1); UPDATE notice SET id = 2")
	r.Describe(notice)
	assert.Contains(r.T, r.Findings(source.Fault), "emit")
	admin := r.DB.Session()
	for _, statement := range r.Plan() {
		admin.Exec(statement)
	}
	assert.Empty(r.T, r.Plan())
	id := r.DB.Text(r.emitNow("", "{}"))
	assert.Equal(r.T, []string{"insert notice " + id}, r.Changes(), "what the table logged is no event")

	r.Apply(config.Entity{Name: "alert", Events: true})
	assert.ErrorContains(r.T, r.DB.Try(r.emitNow("", "{}")), "'notice' is not an entity of events")
	r.DB.Exec(r.emit("alert", "", "{}", "NULL", "NULL"))
	assert.Len(r.T, r.Changes(), 1)

	r.Apply()
	assert.Empty(r.T, r.Plan())
	assert.ErrorContains(r.T, r.DB.Try(r.emit("alert", "", "{}", "NULL", "NULL")), "not an entity of events")
	require.NoError(r.T, r.Source.Uninstall(r.T.Context()))
	assert.ErrorContains(r.T, r.DB.Try(r.emitNow("", "{}")), "does not exist")
}
