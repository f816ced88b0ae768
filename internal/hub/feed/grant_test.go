package feed_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/testing/feedtest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestHiddenColumnsStayAtTheHub(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, feedtest.Secret, "shown:", "hidden: hide: {pupil: [phone]}")
	h.Commit(pupils(1, 2, "07") + `INSERT INTO class VALUES (1, '5101', '07', 'A')`)
	starts := map[string]string{
		"shown":  page(t, h.As("shown"), wire.Query{}).Cursor,
		"hidden": page(t, h.As("hidden"), wire.Query{}).Cursor,
	}
	h.Commit(`UPDATE pupil SET name = repeat('B', id * 60000)`) // one inline, one by reference

	for grant, start := range starts {
		f := h.As(grant)
		about, err := f.Hub(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []bool{grant == "hidden", grant == "hidden"}, []bool{about.PullOnly, about.Keys == nil})
		for _, cursor := range []string{"", start} {
			fetched, err := client.Fetch(t.Context(), f, wire.Query{Cursor: cursor, View: wire.View{Entities: []string{"pupil"}}})
			require.NoError(t, err)
			require.Len(t, fetched.Messages, 2)
			for _, m := range fetched.Messages {
				schema, err := f.Schema(t.Context(), m.Schema)
				require.NoError(t, err)
				assert.Equal(t, about.Schemas[0], schema)
				assert.Equal(t, m.Schema, schema.ID)
				parts := []any{schema, m.Entries[0].Data}
				if cursor != "" {
					parts = append(parts, m.Entries[0].Old)
				}
				for _, part := range parts {
					text, err := json.Marshal(part)
					require.NoError(t, err)
					assert.True(t, strings.Contains(string(text), `"name"`))
					assert.Equal(t, grant == "shown", strings.Contains(string(text), "phone"), "%s, %T", grant, part)
				}
			}
		}
	}

	h.Grants[1] = "hidden: hide: {pupil: [phone, name]}"
	h.Apply()
	_, err := h.As("hidden").Page(t.Context(), wire.Query{Cursor: starts["hidden"]})
	assert.ErrorIs(t, err, wire.ErrGone)

	for column, problem := range map[string]string{"fone": "no column", "id": "key or the scope", "school": "key or the scope"} {
		h.Grants[1] = "hidden: hide: {pupil: [" + column + "]}"
		file, err := h.Load()
		require.NoError(t, err)
		_, err = admin.NewPlan(t.Context(), h.Site, file)
		assert.ErrorContains(t, err, problem)
	}
}

func TestAColumnThatIsNoLongerPublishedLeavesTheOldLogToo(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "all:")
	h.Entities, h.Grants = []string{"room: {table: room}"}, []string{"all:", "hidden: hide: {room: [name]}"}
	h.Apply()
	h.Commit(`INSERT INTO room VALUES (1, '5101', '07', 'Private'), (2, '5101', '07', repeat('Private', 20000))`)
	h.Entities, h.Grants[1] = []string{"room: {table: room, exclude: [name]}"}, "hidden:"
	h.Apply()

	for _, grant := range []string{"all", "hidden"} {
		for _, since := range []time.Time{{}, time.Unix(1, 0)} {
			fetched, err := client.Fetch(t.Context(), h.As(grant), wire.Query{Since: since, View: wire.View{Entities: []string{"room"}}})
			require.NoError(t, err)
			var data []string
			for _, m := range fetched.Messages {
				schema, err := h.As(grant).Schema(t.Context(), m.Schema)
				require.NoError(t, err)
				assert.Equal(t, m.Schema, schema.ID)
				assert.Len(t, schema.Columns, 3)
				for _, e := range m.Entries {
					data = append(data, fmt.Sprintf("%.60s", string(e.Data)))
				}
			}
			assert.Equal(t, []string{`{"id":1,"city":"5101","district":"07"}`, `{"id":2,"city":"5101","district":"07"}`}, data)
		}
	}
}

func TestAGrantReachesNothingElse(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "all:", "d07: scope: 5101/07, entities: [pupil]")
	h.Commit(pupils(1, 1, "070") + `UPDATE pupil SET name = repeat('B', 200000);
		INSERT INTO class VALUES (1, '5101', '07', repeat('B', 200000))`)
	assert.Empty(t, page(t, h.As("d07"), wire.Query{}).Messages)
	messages := page(t, h.As("all"), wire.Query{}).Messages
	require.Len(t, messages, 2)
	for _, payload := range messages {
		m, err := wire.ParseMessage(payload)
		require.NoError(t, err)
		_, err = h.As("d07").Large(t.Context(), m.Entries[0].Ref)
		assert.ErrorIs(t, err, wire.ErrNotFound)
		if _, err = h.As("d07").Schema(t.Context(), m.Schema); m.Entity == "class" {
			assert.ErrorIs(t, err, wire.ErrForbidden)
		}
	}
	for path, status := range map[string]int{
		"feed?scope=5101": 403, "feed?scope=5101/070": 403, "feed?entities=class": 403, "barrier?scope=5102": 403,
		"feed?cursor=x": 400, "feed?curser=x": 400, "feed?limit=20001": 400, "feed?wait=3m": 400,
		"feed?parked=-1": 400, "feed?consumer=%00": 400,
		"feed?scope=5101/07/" + strings.Repeat("x", 40_000): 400, "schemas/%00": 404, "large/%FF": 404,
	} {
		assert.Equal(t, status, get(t, h.URL+"/v1/"+path, feedtest.Token("d07")).status, "%.40s", path)
	}
	for _, token := range []string{"", " ", "wrong", string(h.Revision.Hub.Grants[0].Token)} {
		assert.Equal(t, 401, get(t, h.URL+"/v1/feed", token).status)
	}
	_, err := h.Feed.As(t.Context(), "")
	assert.ErrorIs(t, err, wire.ErrUnauthorized)
}

func TestARateBindsOneGrant(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "slow: rate: 1", "other:")
	var refused answer
	testenv.Until(t, "a refusal", func() bool {
		refused = get(t, h.URL+"/v1/hub", feedtest.Token("slow"))
		return refused.status == http.StatusTooManyRequests
	})
	assert.Equal(t, "1", refused.header.Get("Retry-After"))
	assert.Equal(t, http.StatusOK, get(t, h.URL+"/v1/hub", feedtest.Token("other")).status)

	before := h.Requests.Load()
	_, err := h.As("slow").Hub(t.Context())
	require.NoError(t, err)
	assert.LessOrEqual(t, h.Requests.Load()-before, int64(2), "the client waits as long as it is told")
}

func TestTheHubKnowsItsConsumers(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07", "d08: scope: 5101/08")
	runHub(t, h)
	standing := func(state status.State) status.ConsumerStatus {
		var all []status.ConsumerStatus
		testenv.Until(t, string(state), func() bool {
			var err error
			all, err = status.ReadConsumers(t.Context(), h.Site)
			require.NoError(t, err)
			return all[0].State == state
		})
		require.Equal(t, []status.ConsumerStatus{{Grant: "d08", Scope: "5101/08", State: status.Unseen}}, all[1:])
		return all[0]
	}
	page(t, h.As("d08"), wire.Query{}) // without a name
	q := wire.Query{Report: wire.Report{Consumer: "copy", Parked: 3}}
	q.Cursor = page(t, h.As("d07"), q).Cursor
	standing(status.Loading)
	page(t, h.As("d07"), q)
	first := standing(status.Different)
	assert.Equal(t, []any{"copy", 3}, []any{first.Name, first.Parked})
	q.Report.Parked = 0
	page(t, h.As("d07"), q)

	h.Commit(pupils(1, 1, "08"))
	assert.Equal(t, first.Batch+1, standing(status.UpToDate).Batch, "a neighbour's batch")
	h.Commit(pupils(2, 2, "07"))
	assert.Positive(t, standing(status.Behind).LagSeconds)
	q.Cursor = page(t, h.As("d07"), q).Cursor
	page(t, h.As("d07"), q)
	assert.Equal(t, first.Batch+2, standing(status.UpToDate).Batch)

	h.DB.Exec(`UPDATE tidings_store.position SET seen_at = now() - interval '1 hour'`)
	standing(status.Silent)
}
