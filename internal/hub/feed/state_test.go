package feed_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/testing/feedtest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// awaitState returns the first state of pupil that meets a condition.
func awaitState(t *testing.T, f client.Feed, what string, holds func(wire.State) bool) (state wire.State) {
	t.Helper()
	testenv.Until(t, what, func() bool {
		var err error
		state, err = f.State(t.Context(), wire.View{Entities: []string{"pupil"}})
		require.NoError(t, err)
		return holds(state)
	})
	return state
}

func anyState(wire.State) bool { return true }

func runHub(t *testing.T, h *feedtest.Hub) *health.Board {
	board := health.NewBoard()
	board.Runs(health.Hub, true)
	require.NoError(t, board.Post(t.Context(), h.Store))
	h.DB.Exec(`UPDATE tidings_store.process SET seen_at = 'infinity'`) // in place of its heartbeats
	return board
}

func TestTheStateTellsAGrantOfItsOwnTroubleOnly(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07, entities: [pupil]", "d08: scope: 5101/08")
	assert.Equal(t, wire.PartProcess, awaitState(t, h.As("d07"), "a state", anyState).Blocked.Part)

	board := runHub(t, h)
	board.Note(t.Context(), health.Hub, "Publish", errors.New("the broker is away"))
	board.Note(t.Context(), health.Hub, "Scan", errors.New("db.internal refuses"))
	require.NoError(t, board.Post(t.Context(), h.Store))
	h.Commit(`INSERT INTO pupil VALUES (1, '5101', '07', repeat('x', 3000))`)
	h.DB.Exec(pupils(2, 4, "08") + `UPDATE tidings_store.entity SET broken = 'no column phone', retry_at = 'infinity'`)

	whole := awaitState(t, h.Feed, "the backlog", func(s wire.State) bool { return s.Backlog == 3 })
	assert.Equal(t, "db.internal refuses", whole.Blocked.Text)
	assert.Equal(t, "no column phone", whole.Entities[0].Stalled)

	seen := awaitState(t, h.As("d07"), "a state", anyState)
	assert.Equal(t, wire.PartHub, seen.Blocked.Part)
	assert.NotEmpty(t, seen.Entities[0].Stalled)
	assert.NotZero(t, seen.Oldest())
	assert.EqualValues(t, 1, seen.Entities[0].Unpublishable)
	assert.NotRegexp(t, "internal|phone|class|backlog", string(get(t, h.URL+"/v1/state", feedtest.Token("d07")).body))
	assert.Zero(t, awaitState(t, h.As("d08"), "a state", anyState).Entities[0].Unpublishable)
}

func TestTheStateShowsDeferredChangesAndLoads(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07")
	require.NoError(t, admin.Pause(t.Context(), h.Site, admin.PauseTarget{Entity: "pupil"}, true))
	h.DB.Exec(pupils(1, 2, "07"))
	head, err := h.Hub.Head(t.Context())
	require.NoError(t, err)
	_, err = h.Hub.Scan(t.Context(), head.Batch+1)
	require.NoError(t, err)
	_, err = h.Hub.Transform(t.Context(), head.Batch+1)
	require.NoError(t, err)
	paused := awaitState(t, h.As("d07"), "a state", anyState)
	assert.True(t, paused.Entities[0].Paused)
	assert.Zero(t, paused.WaitingSince)
	assert.NotZero(t, paused.Oldest())

	require.NoError(t, h.Hub.Resync(t.Context(), nil))
	h.DB.Exec(`UPDATE tidings_store.pending SET size = 50, total = 200 WHERE resync`)
	loading := awaitState(t, h.As("d07"), "the load", func(s wire.State) bool { return s.Entities[0].Percent == 25 })
	assert.Zero(t, loading.Entities[0].Total, "it counts other scopes' records")
}

func TestARelayPassesOnTheTroubleAbove(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "city: scope: 5101")
	runHub(t, h)
	relay := h.Relay("city")
	board := health.NewBoard()
	board.Runs(health.Hub, true)
	require.NoError(t, board.Post(t.Context(), relay.Store))

	h.DB.Exec(`UPDATE tidings_store.entity SET paused = true, broken = 'no column phone' WHERE name = 'pupil'`)
	state := awaitState(t, relay.Feed, "the pause", func(s wire.State) bool { return s.Entities[0].Paused })
	assert.Contains(t, state.Entities[0].Stalled, "upstream")

	h.Down.Store(true)
	awaitState(t, relay.Feed, "the outage", func(s wire.State) bool { return s.Blocked.Part == wire.PartFeed })
}

func TestARelayCountsUnpublishableRecordsByScope(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "city: scope: 5101")
	h.Commit(`INSERT INTO pupil VALUES (1, '5101', '07', repeat('x', 3000))`)
	relay := h.Relay("city")
	for scope, want := range map[wire.Scope]int64{"": 1, "5101": 1, "5101/07": 1, "5101/08": 0, "5102": 0} {
		state, err := relay.Feed.State(t.Context(), wire.View{Scope: scope, Entities: []string{"pupil"}})
		require.NoError(t, err)
		assert.Equal(t, want, state.Entities[0].Unpublishable, scope)
	}
}

func TestAConsumerIsHeldUpByItsOwnUnpublishableRecords(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07", "d08: scope: 5101/08")
	runHub(t, h)
	h.Commit(`INSERT INTO pupil VALUES (1, '5101', '07', repeat('x', 3000))`)
	for _, grant := range []string{"d07", "d08"} {
		require.NoError(t, h.As(grant).Tell(t.Context(), wire.Condition{Consumer: "copy"}))
	}
	consumers, err := status.ReadConsumers(t.Context(), h.Site)
	require.NoError(t, err)
	require.Len(t, consumers, 2)
	require.Len(t, consumers[0].Reasons, 1)
	assert.Contains(t, consumers[0].Reasons[0].Text, "cannot publish")
	assert.Empty(t, consumers[1].Reasons)
}

func TestAHubWithoutTheRoutesIsNoFailure(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07")
	mux := http.NewServeMux()
	mux.Handle("GET /v1/hub", h.Feed.Handler())
	server := httptest.NewServer(mux)
	defer server.Close()
	old := client.HTTPFeed{URL: server.URL, Token: feedtest.Token("d07")}
	assert.True(t, awaitState(t, old, "a state", anyState).Unreported)
	require.ErrorIs(t, old.Tell(t.Context(), wire.Condition{Consumer: "copy"}), errors.ErrUnsupported)

	old.URL += "/wrong"
	_, err := old.State(t.Context(), wire.View{})
	require.ErrorContains(t, err, "check the URL")
}

func TestAConsumersConditionIsBoundedText(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07")
	runHub(t, h)
	send := func(body string) int { return post(t, h.URL+"/v1/condition", feedtest.Token("d07"), body).status }
	reason := `{"text": "a\u0000\u001b[2J\n` + strings.Repeat("林", 400) + `"}`
	require.Equal(t, http.StatusOK, send(`{"consumer": "copy", "differences": 4, "verified_at": "2999-01-01T00:00:00Z",
		"reasons": [`+reason+`, {"text": "2"}, {"text": "3"}, {"text": "4"}, {"text": "5"}, {"text": "6"}]}`))
	consumers, err := status.ReadConsumers(t.Context(), h.Site)
	require.NoError(t, err)
	c := consumers[0]
	assert.Equal(t, status.Stalled, c.State)
	assert.Equal(t, 4, c.Differences)
	assert.False(t, c.VerifiedAt.After(time.Now()))
	require.Len(t, c.Stalls, wire.MaxReasons)
	assert.Regexp(t, `^a  \[2J 林+…$`, c.Stalls[0])
	assert.LessOrEqual(t, len(c.Stalls[0]), wire.MaxTextBytes)

	assert.Equal(t, http.StatusForbidden, send(`{"consumer": "copy", "scope": "5101/08"}`))
	for _, bad := range []string{
		``, `{}`, `{"consumer": "a\nb"}`, `{"consumer": "copy", "parked": -1}`, `{"consumer": "` + strings.Repeat("x", 70_000) + `"}`,
	} {
		assert.Equal(t, http.StatusBadRequest, send(bad))
	}
}
