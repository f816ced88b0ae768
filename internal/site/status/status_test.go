package status_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/postgres"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
	postgrestarget "github.com/tidings/tidings/internal/target/postgres"
	"github.com/tidings/tidings/internal/testing/feedtest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// The rig's subscribers, in the order of the status.
const (
	classes = iota
	far     // reads pupil over HTTP
	pupils
)

// rig is a healthy site whose process is played by the test.
type rig struct {
	*feedtest.Hub
	t          *testing.T
	target     *testenv.DB
	targetDown atomic.Bool
	board      *health.Board
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, target: testenv.Postgres(t), board: health.NewBoard()}
	nowhere := config.URL("postgres:///none?host=" + t.TempDir())
	r.Hub = feedtest.New(t, site.Engines{
		Source: func(o source.Options) (source.Source, error) { return postgres.New(o) },
		Target: func(def config.Subscriber, _ string, _ config.URL) (target.Target, error) {
			if r.targetDown.Load() {
				return postgrestarget.New(nowhere)
			}
			return postgrestarget.New(def.Target)
		},
	}, "", "all:")
	r.target.Exec(`CREATE TABLE class (id int PRIMARY KEY); CREATE TABLE far (id int PRIMARY KEY);
		CREATE TABLE pupil (id int PRIMARY KEY, name varchar(3))`)
	r.Rest = fmt.Sprintf(`subscribers:
  classes: {target: '%[1]s', rules: [{entity: class, table: class, columns: {id: id}}]}
  far: {target: '%[1]s', feed: '%s', token: %s, rules: [{entity: pupil, table: far, columns: {id: id}}]}
  pupils: {target: '%[1]s', rules: [{entity: pupil, table: pupil, columns: {id: id, name: name}}]}`,
		string(r.target.URL), r.URL, feedtest.Token("all"))
	r.Apply()
	for _, role := range []string{health.Hub, "classes", "far", "pupils"} {
		r.board.Runs(role, true)
	}
	r.sync(`INSERT INTO pupil (id, name) VALUES (1, 'Ada')`)
	return r
}

// sync commits statements, and brings every subscriber up to date.
func (r *rig) sync(sql string) {
	r.Commit(sql)
	current, err := r.Current(r.t.Context())
	require.NoError(r.t, err)
	for _, def := range current.Revision.Subscribers {
		require.NoError(r.t, current.With(def, func(e *writer.Engine) error {
			r.catchUp(r.t.Context(), e)
			return nil
		}))
	}
}

func (r *rig) catchUp(ctx context.Context, e *writer.Engine) {
	for {
		state, err := e.State(ctx)
		require.NoError(r.t, err)
		if state.Outdated {
			require.NoError(r.t, e.Reload(ctx, state))
			continue
		}
		r.board.NoteFigures(store.Figures{Subscriber: e.Def.Name, Cursor: state.Cursor, Batch: state.Batch, Parked: state.Parked})
		fetched, err := client.Fetch(ctx, e.Feed, wire.Query{View: e.Reads(), Cursor: state.Cursor})
		require.NoError(r.t, err)
		if fetched.Cursor == state.Cursor {
			return
		}
		_, err = e.Apply(ctx, state, fetched.Delivery)
		require.NoError(r.t, err)
	}
}

func (r *rig) read(effort status.Effort) status.Status {
	require.NoError(r.t, r.board.Post(r.t.Context(), r.Store))
	current, err := status.ReadWith(r.t.Context(), r.Site, effort)
	require.NoError(r.t, err)
	return current
}

// await returns the first status in which the subscribers have these states. The feed's state may be a second old.
func (r *rig) await(want ...status.State) (current status.Status) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(c *assert.CollectT) {
		current = r.read(status.Light)
		var got []status.State
		for _, sub := range current.Subscribers {
			got = append(got, sub.State)
		}
		assert.Equal(c, want, got, "%+v", current.Subscribers)
	}, 30*time.Second, 100*time.Millisecond)
	return current
}

func TestAHealthySitePassesWithChangesInFlight(t *testing.T) {
	r := newRig(t)
	r.await(status.UpToDate, status.UpToDate, status.UpToDate)
	r.Commit(`INSERT INTO class (id) VALUES (1)`)
	current := r.await(status.Behind, status.UpToDate, status.UpToDate)
	assert.Empty(t, r.read(status.Thorough).Concerns())

	current.Subscribers[classes].LagSeconds = status.MaxHealthyLag.Seconds() + 1
	assert.Equal(t, []status.Concern{{Who: "subscriber classes", Text: "a change has waited for 31s"}}, current.Concerns())
}

func TestAPausedEntityHoldsUpOnlyItsReaders(t *testing.T) {
	r := newRig(t)
	ctx := t.Context()
	ids, err := r.Store.Entities().IDs(ctx)
	require.NoError(t, err)
	require.NoError(t, r.Store.Entities().SetPaused(ctx, ids["pupil"], true))
	before := r.await(status.UpToDate, status.UpToDate, status.UpToDate)
	assert.Len(t, before.Concerns(), 1)

	r.DB.Exec(`UPDATE pupil SET name = 'Eve'`)
	_, err = r.Site.Hub.Scan(ctx, before.Hub.Batch+1)
	require.NoError(t, err)
	_, err = r.Site.Hub.Transform(ctx, before.Hub.Batch+1)
	require.NoError(t, err)
	current := r.await(status.UpToDate, status.Behind, status.Behind)
	for _, sub := range current.Subscribers[far:] {
		assert.Positive(t, sub.LagSeconds)
		require.Len(t, sub.Reasons, 1)
		assert.Contains(t, sub.Reasons[0].String(), "entity pupil: it is paused")
	}
}

func TestAnUnreachableTargetKeepsItsLastFigures(t *testing.T) {
	r := newRig(t)
	r.sync(`UPDATE pupil SET name = 'too long'`)
	before := r.await(status.UpToDate, status.UpToDate, status.Different).Subscribers[pupils]
	r.targetDown.Store(true)
	r.Commit(`UPDATE pupil SET name = 'Eve'`)
	sub := r.await(status.Unknown, status.Unknown, status.Unknown).Subscribers[pupils]
	assert.Equal(t, 1, sub.Parked)
	assert.Equal(t, before.Batch, sub.Batch)
	assert.Positive(t, sub.LagSeconds)
	assert.NotZero(t, sub.KnownAt)
	assert.Equal(t, status.PartTarget, sub.Reasons[0].Part)

	r.targetDown.Store(false)
	r.Down.Store(true)
	assert.Equal(t, status.PartFeed, r.await(status.UpToDate, status.Unknown, status.Different).Subscribers[far].Reasons[0].Part)
}

func TestAPauseHidesNoParkedRecordAndAResumeStarts(t *testing.T) {
	r := newRig(t)
	r.sync(`UPDATE pupil SET name = 'too long'`)
	r.board.Runs("pupils", false)
	require.NoError(t, r.Store.PauseSubscriber(t.Context(), "pupils", true))
	assert.True(t, r.await(status.UpToDate, status.UpToDate, status.Paused).Subscribers[pupils].NeedsAttention())
	require.NoError(t, r.Store.PauseSubscriber(t.Context(), "pupils", false))
	r.await(status.UpToDate, status.UpToDate, status.Starting)
}

func TestAnOutageIsShownOnItsService(t *testing.T) {
	r := newRig(t)
	r.board.Note(t.Context(), "pupils", "broker", errors.New("no broker"))
	current := r.await(status.UpToDate, status.UpToDate, status.UpToDate)
	assert.Equal(t, status.Up, current.Temporal.State)
	assert.Equal(t, []status.Concern{{Who: "broker", Text: "no broker"}}, current.Concerns())

	r.board.Note(t.Context(), "pupils", "broker", nil)
	r.board.Note(t.Context(), health.Process, "temporal", errors.New("no Temporal"))
	current = r.await(status.Stalled, status.Stalled, status.Stalled)
	assert.Equal(t, status.Up, current.Broker.State)
	assert.Equal(t, status.Concern{Who: "Temporal", Text: "no Temporal"}, current.Concerns()[0])
}

func TestAStoppedHubShowsAtEverySubscriber(t *testing.T) {
	r := newRig(t)
	r.board.RunsOnly("pupils")
	r.board.Runs(health.Hub, false)
	current := r.await(status.Behind, status.Behind, status.Behind)
	assert.Equal(t, status.Stopped, current.Hub.State)
	assert.Contains(t, current.Subscribers[far].Reasons[0].Text, "no process runs the hub")
}

// noteSlowInspection reports a check that found nothing, and is too slow for a Normal reading to repeat.
func (r *rig) noteSlowInspection() {
	catalog, err := r.Site.Store.Entities().CatalogDigest(r.t.Context())
	require.NoError(r.t, err)
	r.board.NoteInspection(health.Inspection{Revision: r.read(status.Light).Revision, Catalog: catalog, Seconds: 2})
}

func TestAChangeInTheCatalogOutdatesASlowCheck(t *testing.T) {
	r := newRig(t)
	r.noteSlowInspection()
	r.DB.Exec(`ALTER TABLE class ADD dues int`)
	require.NoError(t, r.Site.Hub.Look(t.Context()))
	assert.Contains(t, fmt.Sprint(r.read(status.Normal).Hub.Drift), "class.dues")
}

func TestOnlyAThoroughReadingRepeatsTheChecksOfProcesses(t *testing.T) {
	r := newRig(t)
	r.noteSlowInspection()
	r.DB.Exec(`ALTER TABLE class DISABLE TRIGGER USER`)
	r.target.Exec(`ALTER TABLE pupil RENAME TO gone`)
	assert.Empty(t, r.read(status.Normal).Hub.Stalls)

	current := r.read(status.Thorough)
	assert.Equal(t, status.Stalled, current.Hub.State)
	assert.Equal(t, status.Behind, current.Subscribers[classes].State)
	assert.Equal(t, status.UpToDate, current.Subscribers[far].State)
	assert.Equal(t, status.Stalled, current.Subscribers[pupils].State)
}

func TestAKilledProcessLeavesNoStall(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells which processes share their PIDs")
	}
	r := newRig(t)
	ended := exec.CommandContext(t.Context(), "true")
	require.NoError(t, ended.Run())
	report := r.board.Report()
	report.PID = ended.Process.Pid
	report.Stalls = []health.Stall{{Role: "pupils", Step: "follow", Reason: "old"}}
	post := func() {
		body, err := json.Marshal(report)
		require.NoError(t, err)
		require.NoError(t, r.Store.Processes().Report(t.Context(), "killed", body))
	}
	post()
	assert.Empty(t, r.read(status.Light).Subscribers[pupils].Stalls)

	report.PIDSpace = "another machine"
	post()
	assert.Equal(t, []string{"old"}, r.read(status.Light).Subscribers[pupils].Stalls)
}
