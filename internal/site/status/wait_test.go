package status_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/testing/feedtest"
)

func (r *rig) latest() *site.Site {
	s, err := r.Current(r.t.Context())
	require.NoError(r.t, err)
	return s
}

// wait waits for one subscriber. An error that comes only with the timeout has context.DeadlineExceeded.
func (r *rig) wait(subscriber int, options status.WaitOptions, timeout time.Duration) error {
	require.NoError(r.t, r.board.Post(r.t.Context(), r.Store))
	s := r.latest()
	ctx, stop := context.WithTimeout(r.t.Context(), timeout)
	defer stop()
	return status.Wait(ctx, s, s.Revision.Subscribers[subscriber:subscriber+1], options)
}

func (r *rig) waitSucceeds(subscribers ...int) {
	r.t.Helper()
	for _, subscriber := range subscribers {
		require.NoError(r.t, r.wait(subscriber, status.WaitOptions{}, time.Minute))
	}
}

func (r *rig) waitFailsAtOnce(subscriber int, reason string) {
	r.t.Helper()
	err := r.wait(subscriber, status.WaitOptions{}, time.Minute)
	require.ErrorContains(r.t, err, reason)
	require.NotErrorIs(r.t, err, context.DeadlineExceeded)
}

func (r *rig) waitTimesOut(subscriber int, reason string) {
	r.t.Helper()
	timeout := time.Second
	require.EventuallyWithT(r.t, func(c *assert.CollectT) {
		err := r.wait(subscriber, status.WaitOptions{}, timeout)
		timeout *= 2 // a slow machine needs longer to find the reason
		assert.ErrorIs(c, err, context.DeadlineExceeded)
		assert.ErrorContains(c, err, reason)
	}, 90*time.Second, time.Millisecond)
}

func TestWaitFailsForAParkedRecordUnlessItIsAllowed(t *testing.T) {
	r := newRig(t)
	r.sync(`UPDATE pupil SET name = 'Adalbert'`)
	r.waitFailsAtOnce(pupils, "records are parked (1)")
	require.NoError(t, r.wait(pupils, status.WaitOptions{AllowParked: true}, time.Minute))
	r.waitSucceeds(classes, far)

	r.sync(`UPDATE pupil SET name = 'Ad'`)
	r.waitSucceeds(pupils)
}

func TestWaitFailsForAPausedOrStalledEntity(t *testing.T) {
	r := newRig(t)
	pause := func(paused bool) {
		require.NoError(t, admin.Pause(t.Context(), r.Site, admin.PauseTarget{Entity: "pupil"}, paused))
	}
	pause(true)
	r.waitFailsAtOnce(pupils, "entity pupil is paused")
	r.waitFailsAtOnce(far, "entity pupil is paused")
	r.waitSucceeds(classes)
	pause(false)
	r.waitSucceeds(pupils, far)

	r.DB.Exec(`UPDATE tidings_store.entity SET broken = 'no trigger', retry_at = 'infinity' WHERE name = 'pupil'`)
	r.waitTimesOut(pupils, "no trigger")
	r.waitTimesOut(far, "entity pupil is stalled at the hub")
	r.waitSucceeds(classes)
}

func TestARecordThatCannotBePublishedFailsWaitAndCountsAsParked(t *testing.T) {
	r := newRig(t)
	r.sync(`INSERT INTO pupil (id, city) VALUES (2, repeat('x', 3000))`)
	r.waitFailsAtOnce(pupils, "cannot publish some records of pupil (1)")
	r.waitFailsAtOnce(far, "cannot publish some records of pupil (1)")
	r.waitSucceeds(classes)

	route := status.NewAppliedRoute(r.Site)
	defer route.Close()
	mux := http.NewServeMux()
	mux.Handle("GET /v1/applied/{subscriber}", route.Handler())
	server := httptest.NewServer(mux)
	defer server.Close()
	applied, err := client.HTTPFeed{URL: server.URL, Token: feedtest.Token("all")}.Applied(t.Context(), "pupils")
	require.NoError(t, err)
	assert.Equal(t, 1, applied.Parked)

	r.sync(`DELETE FROM pupil WHERE id = 2`)
	r.waitSucceeds(pupils, far)
}

func TestWaitNamesAMissingTableAndWaitsForIt(t *testing.T) {
	r := newRig(t)
	r.target.Exec(`ALTER TABLE pupil RENAME TO mislaid`)
	r.waitTimesOut(pupils, "entity pupil: ")
	r.target.Exec(`ALTER TABLE mislaid RENAME TO pupil`)
	r.waitSucceeds(pupils)
}

func TestProgressSaysWhatIsAwaited(t *testing.T) {
	r := newRig(t)
	s := r.latest()
	progress := func() []string {
		require.NoError(t, r.board.Post(t.Context(), r.Store))
		return status.Progress(t.Context(), s, s.Revision.Subscribers[pupils:])
	}
	assert.Empty(t, progress())

	r.DB.Exec(`INSERT INTO pupil (id, school) SELECT n, n FROM generate_series(2, 2500) n`)
	assert.Contains(t, progress(), "hub "+s.Revision.Hub.Name+": changes that wait in the source: 2499")

	r.Commit("")
	r.board.Runs("pupils", false)
	r.waitTimesOut(pupils, "the oldest change has waited for")

	r.board.Runs("pupils", true)
	require.NoError(t, s.With(s.Revision.Subscribers[pupils], func(e *writer.Engine) error {
		state, err := e.State(t.Context())
		require.NoError(t, err)
		require.NoError(t, e.Reload(t.Context(), state))
		state, err = e.State(t.Context())
		require.NoError(t, err)
		fetched, err := client.Fetch(t.Context(), e.Feed, wire.Query{View: e.Reads(), Cursor: state.Cursor, Limit: 100})
		require.NoError(t, err)
		_, err = e.Apply(t.Context(), state, fetched.Delivery)
		return err
	}))
	assert.Regexp(t, `subscriber pupils: loading pupil, [1-9]\d+ .*written`, progress())
}

func TestWaitFailsWhileATableLacksAColumnOfItsCopy(t *testing.T) {
	r := newRig(t)
	const short = pupils + 1
	r.target.Exec(`CREATE TABLE short (id int PRIMARY KEY)`)
	r.Rest += "\n  short: {target: '" + string(r.target.URL) + "', rules: [{entity: pupil, table: short}]}"
	r.Apply()
	r.board.Runs("short", true)
	r.sync(`UPDATE pupil SET name = 'Ad'`)
	r.waitFailsAtOnce(short, "lacks column")
	r.waitSucceeds(pupils)
}
