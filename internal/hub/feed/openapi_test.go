package feed_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub/feed"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/testing/feedtest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func description(t *testing.T) *openapi3.T {
	doc, err := openapi3.NewLoader().LoadFromFile("../../../docs/openapi.yaml")
	require.NoError(t, err)
	require.NoError(t, doc.Validate(t.Context()))
	return doc
}

func members(typ reflect.Type) (names []string) {
	for _, field := range reflect.VisibleFields(typ) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			names = append(names, name)
		}
	}
	return names
}

func TestOpenAPINamesEveryMemberAndParameter(t *testing.T) {
	t.Parallel()
	doc := description(t)
	for _, value := range []any{
		wire.Page{}, wire.BatchEnd{}, wire.Message{}, wire.Entry{}, wire.Body{}, wire.Barrier{}, wire.Applied{}, wire.Audit{},
		wire.Hub{}, wire.Topics{}, wire.Keys{}, wire.Schema{}, wire.Column{}, wire.Refusal{}, wire.Origin{},
		wire.State{}, wire.Block{}, wire.EntityState{}, wire.StalledError{}, wire.Condition{}, wire.Reason{},
	} {
		typ := reflect.TypeOf(value)
		assert.ElementsMatch(t, members(typ), slices.Collect(maps.Keys(doc.Components.Schemas[typ.Name()].Value.Properties)), typ.Name())
	}

	var described []string
	for _, p := range doc.Paths.Value("/v1/feed").Get.Parameters {
		described = append(described, p.Value.Name)
		_, err := feed.ParseQuery(url.Values{p.Value.Name: {fmt.Sprint(p.Value.Example)}}.Encode())
		assert.NoError(t, err)
	}
	_, err := feed.ParseQuery("unknown=1")
	_, accepted, _ := strings.Cut(err.Error(), "; use ")
	assert.ElementsMatch(t, regexp.MustCompile(`, | or `).Split(accepted, -1), described)
}

func TestOpenAPIDescribesTheAnswers(t *testing.T) {
	t.Parallel()
	doc := description(t)
	h := feedtest.New(t, engines, feedtest.Secret, "d07: scope: 5101/07", "school: scope: 5101/07/101, entities: [class]", "slow: rate: 1")
	copied := testenv.Postgres(t)
	h.Rest = fmt.Sprintf("subscribers: {copy: {target: '%s', scope: 5101/07, rules: [{entity: pupil, create: true}]}}", string(copied.URL))
	h.Apply()
	awaiter, mux := status.NewAppliedRoute(h.Site), http.NewServeMux()
	t.Cleanup(awaiter.Close)
	mux.Handle("/", h.Feed.Handler())
	mux.Handle(feed.ConditionRoute, h.Feed.ConditionHandler())
	mux.Handle("GET /v1/applied/{subscriber}", awaiter.Handler())
	mux.Handle("GET /v1/origins/{entity}/{hops}", admin.OriginsHandler(h.Site))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	answered := map[string]bool{}
	holds := func(route string, a answer) {
		t.Helper()
		item := doc.Paths.Value(route)
		response := cmp.Or(item.Get, item.Post).Responses.Status(a.status)
		require.NotNil(t, response, "%s answered %d", route, a.status)
		var body any
		require.NoError(t, json.Unmarshal(a.body, &body))
		assert.NoError(t, response.Value.Content.Get(a.header.Get("Content-Type")).Schema.Value.VisitJSON(body), route)
		for name := range response.Value.Headers {
			assert.NotEmpty(t, a.header.Get(name))
		}
		answered[route] = answered[route] || a.status == http.StatusOK
	}
	ask := func(route, rest, grant string, status int) {
		t.Helper()
		path, _, _ := strings.Cut(route, "{")
		method, content := http.MethodGet, ""
		if route == "/v1/condition" {
			method, content = http.MethodPost, `{"consumer": "copy"}`
		}
		a := request(t, method, server.URL+path+rest, feedtest.Token(grant), content)
		require.Equal(t, status, a.status, "%s%s: %s", path, rest, a.body)
		holds(route, a)
	}

	h.Commit(pupils(1, 3, "07"))
	start := page(t, h.As("d07"), wire.Query{}).Cursor
	h.Commit(`UPDATE pupil SET name = repeat('B', 200000) WHERE id = 1`)
	h.Commit(`DELETE FROM pupil WHERE id = 2; UPDATE pupil SET district = '08' WHERE id = 3`)
	large, err := wire.ParseMessage(page(t, h.As("d07"), wire.Query{Cursor: start}).Messages[0])
	require.NoError(t, err)
	ask("/v1/feed", "", "d07", 200)
	ask("/v1/feed", "?cursor="+start, "d07", 200)
	ask("/v1/feed", "", "school", 200)
	ask("/v1/feed", "?cursor="+start, "school", 410)
	ask("/v1/feed", "?limit=0", "d07", 400)
	ask("/v1/feed", "?scope=5101", "d07", 403)
	ask("/v1/feed", "?entities=none", "d07", 404)
	ask("/v1/hub", "", "d07", 200)
	ask("/v1/barrier", "", "d07", 200)
	ask("/v1/audit", "", "d07", 200)
	ask("/v1/audit", "?scope=5101", "d07", 403)
	ask("/v1/audit/latest", "", "d07", 200)
	ask("/v1/state", "", "d07", 200)
	ask("/v1/condition", "", "d07", 200)
	ask("/v1/state", "?scope=5101", "d07", 403)
	ask("/v1/origins/{entity}/{hops}", "pupil/8", "d07", 200)
	ask("/v1/origins/{entity}/{hops}", "pupil/9", "d07", 400)
	ask("/v1/origins/{entity}/{hops}", "pupil/8", "school", 404)
	ask("/v1/schemas/{id}", large.Schema, "d07", 200)
	ask("/v1/schemas/{id}", large.Schema, "school", 403)
	ask("/v1/large/{id}", strings.TrimPrefix(large.Entries[0].Ref, wire.LargePath), "d07", 200)
	ask("/v1/large/{id}", "none", "d07", 404)
	testenv.Until(t, "a refusal", func() bool {
		a := get(t, server.URL+"/v1/hub", feedtest.Token("slow"))
		holds("/v1/hub", a)
		return a.status == http.StatusTooManyRequests
	})

	ask("/v1/applied/{subscriber}", "copy?wait=200ms", "d07", 504)
	ask("/v1/applied/{subscriber}", "copy", "school", 403)
	ask("/v1/applied/{subscriber}", "none", "d07", 404)
	load(t, h)
	ask("/v1/applied/{subscriber}", "copy", "d07", 200)
	assert.Equal(t, "1", copied.Text(`SELECT id FROM pupil`))

	h.DB.Exec(pupils(4, 4, "07"))
	ask("/v1/barrier", "?wait=50ms", "d07", 504)
	ask("/v1/applied/{subscriber}", "copy?wait=200ms", "d07", 504)
	for route := range doc.Paths.Map() {
		assert.True(t, answered[route], "%s has not been tried", route)
		ask(route, strings.TrimSuffix(strings.Repeat("x/", strings.Count(route, "{")), "/"), "nobody", 401)
	}
}

// load gives the site's one subscriber its first load.
func load(t *testing.T, h *feedtest.Hub) {
	rev, err := h.Store.Revisions().Latest(t.Context())
	require.NoError(t, err)
	require.NoError(t, h.With(rev.Subscribers[0], func(e *writer.Engine) error {
		state, err := e.State(t.Context())
		require.NoError(t, err)
		require.NoError(t, e.Reload(t.Context(), state))
		state, err = e.State(t.Context())
		require.NoError(t, err)
		fetched, err := client.Fetch(t.Context(), e.Feed, wire.Query{View: e.Reads()})
		require.NoError(t, err)
		_, err = e.Apply(t.Context(), state, fetched.Delivery)
		return err
	}))
}
