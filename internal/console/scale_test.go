package console_test

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/console"
	"github.com/tidings/tidings/internal/console/account"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/workers"
)

// seeded returns a reader of the pages of a console whose site does not run. Its log has ten messages in
// each batch, one for each district, and message d of batch b has the keys 1000d + (b + i) % 1000. Its
// schools, a hundred to a district, are half subscribers and half holders of a grant.
func seeded(t testing.TB, batches, entries, schools int) func(path string) string {
	db, folder := testenv.Postgres(t), t.TempDir()
	db.Exec(`CREATE TABLE pupil (id int PRIMARY KEY, city text, district text)`)
	name := filepath.Join(folder, "tidings.yaml")
	target := "sqlite://" + folder + "/copy.db" // applying "province" prepares it for the schools too
	require.NoError(t, os.WriteFile(name, fmt.Appendf(nil, `
mqtt: {url: 'tcp://127.0.0.1:1'}
hub: {name: edu, source: %q, entities: {pupil: {table: pupil, scope: [city, district]}}}
subscribers: {province: {target: %q, rules: [{entity: pupil, create: true}]}}`, string(db.URL), target), 0o600))
	file, err := config.Load(name)
	require.NoError(t, err)
	draft, err := site.Draft(t.Context(), file, workers.Engines)
	require.NoError(t, err)
	defer draft.Close()
	plan, err := admin.NewPlan(t.Context(), draft, file)
	require.NoError(t, err)
	for i := range schools {
		name, scope := fmt.Sprint("school-", i), fmt.Sprintf("51/%d/%d", i/100, i)
		if i%2 == 0 {
			plan.Hub.Grants = append(plan.Hub.Grants, config.Grant{Name: name, Token: config.Secret(name).Hash(), Scope: wire.Scope(scope)})
		} else {
			plan.Subscribers = append(plan.Subscribers, config.Subscriber{
				Name: name, Scope: wire.Scope(scope), Target: config.URL(target), Rules: []config.Rule{{Entity: "pupil"}}})
		}
	}
	require.NoError(t, admin.Apply(t.Context(), draft, plan, "test"))
	db.Exec(fmt.Sprintf(`
		INSERT INTO tidings_store.batch (hub, number, id, position, entries, messages, scanned_at, logged_at, published_at, notified_at)
		SELECT hub, b, b, position, 10 * %[2]d, 10, at, at, CASE WHEN b < %[1]d THEN at END, CASE WHEN b < %[1]d THEN at END
		FROM tidings_store.batch, generate_series(1, %[1]d) b, LATERAL (SELECT '2026-01-01Z'::timestamptz + b * interval '1 min') t (at);
		UPDATE tidings_store.hub SET head = %[1]d;
		WITH body AS MATERIALIZED (
			SELECT r, d, convert_to(format('{"v":1,"batch":%[1]d,"entity":"pupil","entries":[%%s]}', string_agg(
				format('{"op":"update","key":["%%s"],"version":1,"data":{"id":%%1$s,"name":"Pupil %%s","note":"%%s"}}',
					1000 * d + (r + i) %% 1000, i, repeat('-', 100)), ',')), 'UTF8') AS body
			FROM generate_series(0, least(999, %[1]d)) r, generate_series(0, 9) d, generate_series(0, %[2]d - 1) i GROUP BY r, d)
		INSERT INTO tidings_store.message
		SELECT number, hub, d + 1, %[2]d, length(body), 'pupil', '51/' || d || '/', body
		FROM tidings_store.batch JOIN body ON r = number %% 1000 WHERE number > 0;
		INSERT INTO tidings_store.record
		SELECT v[1], e.id, 31, '["3020"]', '51/3/', 'update', '', '', '', v[2:9], '{}' FROM tidings_store.entity e,
			(SELECT ARRAY(SELECT b::bigint FROM generate_series(%[1]d, 1, -1) b
				WHERE (1020 - b %% 1000) %% 1000 < %[2]d) v) v`, batches, entries))

	s, err := site.OpenInstallation(t.Context(), file, workers.Engines)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	book := account.New(s.Store)
	require.NoError(t, book.Add(t.Context(), "test", account.Account{Name: "ada", Admin: true}, password))
	token, err := book.SignIn(t.Context(), "ada", password)
	require.NoError(t, err)
	uid, err := s.Store.UID(t.Context())
	require.NoError(t, err)
	c := console.New(s, nil)
	t.Cleanup(c.Close)
	get := func(path string) string {
		r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		r.AddCookie(&http.Cookie{Name: "tidings_session_" + uid, Value: token})
		c.ServeHTTP(w, r)
		require.Equal(t, http.StatusOK, w.Code, w.Body.String())
		return w.Body.String()
	}
	require.Eventually(t, func() bool { return strings.Contains(get("/"), "As of") }, 5*time.Minute, 100*time.Millisecond)
	return get
}

var (
	nextPage = regexp.MustCompile(`rel="next" href="([^"]+)"`)
	entryRow = regexp.MustCompile(`(?s)>pupil (\d+)</a>.*?data-label="Batch">(\d+)`)
)

// listed follows a list through all its pages, and returns the groups of each match.
func listed(get func(string) string, path string, row *regexp.Regexp) (rows []string) {
	for {
		page := get(path)
		for _, match := range row.FindAllStringSubmatch(page, -1) {
			rows = append(rows, strings.Join(match[1:], "@"))
		}
		next := nextPage.FindStringSubmatch(page)
		if next == nil {
			return rows
		}
		path = html.UnescapeString(next[1])
	}
}

func TestLongLists(t *testing.T) {
	t.Parallel()
	const batches, entries = 230, 12
	get := seeded(t, batches, entries, 300)
	for query, wanted := range map[string]func(batch, district, key int) bool{
		"until=2026-01-01T00:08":            func(b, _, _ int) bool { return b <= 8 },
		"scope=51/3&since=2026-01-01T03:20": func(b, d, _ int) bool { return b >= 200 && d == 3 },
		"key=3020":                          func(_, _, key int) bool { return key == 3020 }, // more versions than the record keeps
		"key=3020&scope=51/4":               func(int, int, int) bool { return false },
		"batch=7&entity=pupil&op=update":    func(b, _, _ int) bool { return b == 7 },
		"op=delete":                         func(int, int, int) bool { return false },
		"result=" + url.QueryEscape("waiting for the broker"): func(b, _, _ int) bool { return b == batches },
	} {
		var expected []string
		for b := batches; b > 0; b-- {
			for d := 9; d >= 0; d-- {
				for i := range entries {
					if key := 1000*d + b + i; wanted(b, d, key) {
						expected = append(expected, fmt.Sprint(key, "@", b))
					}
				}
			}
		}
		assert.ElementsMatch(t, expected, listed(get, "/history?"+query, entryRow), query)
	}
	assert.Len(t, listed(get, "/batches", regexp.MustCompile(`history\?batch=(\d+)`)), batches)
	assert.Equal(t, []string{"51/0", "51/1", "51/2"}, listed(get, "/subscribers?scope=51", regexp.MustCompile(`<b>([\d/]+)</b>`)))
	assert.Len(t, listed(get, "/subscribers?scope=51/1", regexp.MustCompile(`<code>(51/1/\d+)</code>`)), 100)
	assert.Equal(t, "Part of the sync is not running", regexp.MustCompile(`<h1>(.*?)</h1>`).FindStringSubmatch(get("/"))[1],
		regexp.MustCompile(`class="reason">[^<]*`).FindAllString(get("/"), -1))
}

// BenchmarkPages reads pages over ten million entries and 5,000 schools.
func BenchmarkPages(b *testing.B) {
	get := seeded(b, 20_000, 50, 5000)
	for _, path := range []string{
		"/", "/subscribers?scope=51", "/subscribers?q=school", "/errors", "/batches?before=10000", "/verify", "/revisions/1",
		"/trace?entity=pupil&key=3020",
		"/history", "/history?key=3020", "/history?scope=51/3&until=2026-01-05T00:00", "/history?op=delete", "/history?scope=52",
	} {
		b.Run(strings.ReplaceAll(path, "/", "_"), func(b *testing.B) {
			for b.Loop() {
				get(path)
			}
		})
	}
}
