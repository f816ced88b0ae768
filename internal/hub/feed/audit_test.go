package feed_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub/feed"
	"github.com/tidings/tidings/internal/testing/feedtest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestAnAuditOutlastsARequestAndCountsTheGrantsOwnRecords(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07")
	h.Commit(pupils(1, 2, "07"))
	h.Commit(pupils(3, 5, "08"))
	h.DB.Exec(`BEGIN; UPDATE pupil SET name = 'quiet'; DELETE FROM tidings.change WHERE xid = pg_current_xact_id(); COMMIT`)
	ask := func(query string) (audit wire.Audit) {
		a := get(t, h.URL+"/v1/audit?wait=100ms"+query, feedtest.Token("d07"))
		require.Equal(t, http.StatusOK, a.status, string(a.body))
		require.NoError(t, json.Unmarshal(a.body, &audit))
		return audit
	}
	audit := ask("")
	asked := audit.Running
	require.False(t, audit.Fresh || asked.IsZero(), "no batch has mended the records")
	testenv.Until(t, "the audit", func() bool {
		h.Commit("")
		audit = ask("&since=" + url.QueryEscape(asked.Format(time.RFC3339Nano)))
		return audit.Running.IsZero()
	})
	assert.True(t, audit.Fresh)
	assert.False(t, audit.At.Before(asked))
	assert.EqualValues(t, 2, audit.Mended)
}

func TestAGrantsAuditsAreLimited(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07")
	audit := func(f client.Feed, q wire.AuditQuery) wire.Audit {
		answer, err := f.Audit(t.Context(), q)
		require.NoError(t, err)
		return answer
	}
	var last wire.Audit
	for range feed.AuditsPerHour {
		last = audit(h.As("d07"), wire.AuditQuery{})
		require.True(t, last.Fresh)
	}
	limited := audit(h.As("d07"), wire.AuditQuery{})
	assert.False(t, limited.Fresh)
	assert.Equal(t, last.At, limited.At)
	assert.Contains(t, limited.Reason, "may start 6 an hour")
	assert.Equal(t, last.At, audit(h.As("d07"), wire.AuditQuery{Latest: true}).At)
	assert.True(t, audit(h.Feed, wire.AuditQuery{}).Fresh, "the site's own subscribers have no limit")

	ids, err := h.Store.Entities().IDs(t.Context())
	require.NoError(t, err)
	require.NoError(t, h.Store.Entities().SetPaused(t.Context(), ids["pupil"], true))
	_, err = h.As("d07").Audit(t.Context(), wire.AuditQuery{})
	var stalled *wire.StalledError
	require.ErrorAs(t, err, &stalled)
	assert.Contains(t, stalled.Reason, "paused")
}

func TestARelayStartsNoAuditWhileTheHubAboveIsDown(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "city: scope: 5101")
	relay := h.Relay("city")
	h.Down.Store(true)
	_, err := relay.Feed.Audit(t.Context(), wire.AuditQuery{})
	require.Error(t, err)

	states, err := relay.Store.Entities().States(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, states)
	for _, e := range states {
		assert.False(t, e.Auditing, e.Name)
	}
}

func TestAHubWithoutTheAuditRouteProvesNothing(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07")
	mux := http.NewServeMux()
	mux.Handle("/v1/hub", h.Feed.Handler())
	server := httptest.NewServer(mux)
	defer server.Close()
	audit, err := client.HTTPFeed{URL: server.URL, Token: feedtest.Token("d07")}.Audit(t.Context(), wire.AuditQuery{})
	require.NoError(t, err)
	assert.False(t, audit.Fresh)
	assert.Zero(t, audit.At)
	assert.Contains(t, audit.Reason, "upgrade the hub")
}
