package workflows_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/workflows"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	testenv.Main(m)
}

var (
	errOutage = errors.New("the server is out of reach")
	seventh   = activities.BatchRef{Batch: 7}
	quiet     = log.NewStructuredLogger(slog.New(slog.DiscardHandler))
)

// script stands behind the real activities. It notes each call, and fails as often as it is told to.
type script struct {
	mu       sync.Mutex
	failures map[string][]error
	calls    []string
	moments  []time.Time
	logged   chan struct{} // closed once Transform has succeeded
}

func newScript(failures map[string][]error) *script {
	return &script{failures: failures, logged: make(chan struct{})}
}

func (s *script) called() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// besidesScans leaves out the calls whose order and number vary, as Transform joins the scan.
func (s *script) besidesScans() []string {
	return slices.DeleteFunc(s.called(), func(call string) bool { return call == "scan 7" })
}

func (s *script) call(name string) error {
	s.mu.Lock()
	s.calls = append(s.calls, name)
	s.mu.Unlock()
	return s.fail(name)
}

func (s *script) fail(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.failures[name]) == 0 {
		return nil
	}
	err := s.failures[name][0]
	s.failures[name] = s.failures[name][1:]
	return err
}

func (s *script) Scan(_ context.Context, n int64) (hub.Scanned, error) {
	return hub.Scanned{Changes: 4}, s.call(fmt.Sprint("scan ", n))
}

func (s *script) Transform(_ context.Context, n int64) (hub.Transformed, error) {
	err := s.call(fmt.Sprint("transform ", n))
	if err == nil {
		close(s.logged)
	}
	return hub.Transformed{Entries: 3}, err
}

// Await gives up soon, since the test clock stands still while an activity runs.
func (s *script) Await(context.Context, int64, time.Duration) error {
	if err := s.fail("await"); err != nil {
		return err
	}
	select {
	case <-s.logged:
		return nil
	case <-time.After(200 * time.Millisecond):
		return errOutage
	}
}

func (s *script) Publish(_ context.Context, n int64) (hub.Published, error) {
	return hub.Published{Messages: 2}, s.call(fmt.Sprint("publish ", n))
}

func (s *script) MarkNotified(_ context.Context, n int64) (hub.Notified, error) {
	return hub.Notified{Batches: 1}, s.call(fmt.Sprint("mark ", n))
}

func (s *script) Replay(_ context.Context, n int64) (hub.Published, error) {
	return hub.Published{Messages: 2}, s.call(fmt.Sprint("replay ", n))
}

func (s *script) MoveChanges(_ context.Context, before time.Time) (int, error) {
	s.moments = append(s.moments, before)
	return 5, s.call("move")
}

func (s *script) Prune(context.Context, time.Time) (hub.Pruned, error) {
	return hub.Pruned{Log: 6}, s.call("prune")
}

func (s *script) Resync(_ context.Context, entities []string) error {
	return s.call(fmt.Sprint("resync ", entities))
}

func (s *script) Release(_ context.Context, at time.Time) error {
	s.moments = append(s.moments, at)
	return s.call("release")
}

func (s *script) Do(_ context.Context, job subscriber.Job) (writer.Result, error) {
	return writer.Result{Written: 8}, s.call(fmt.Sprint("step ", job.Step))
}

func (s *script) Verify(_ context.Context, _ string, how writer.VerifyOptions) (writer.Tally, error) {
	return writer.Tally{Rows: 9}, s.call(fmt.Sprint("verify ", how.Repair))
}

func (s *script) register(register func(any)) {
	board := health.NewBoard()
	register(&activities.Hub{Hub: s, Board: board})
	register(&activities.Timers{Hub: s, Board: board})
	register(&activities.Subscriber{Name: "east", Subscriber: s, Board: board})
}

// run executes a workflow under a clock that skips its waits.
func run(failures map[string][]error, workflow any, input ...any) (*script, *testsuite.TestWorkflowEnvironment) {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(quiet)
	s, env := newScript(failures), suite.NewTestWorkflowEnvironment()
	s.register(env.RegisterActivity)
	env.SetTestTimeout(time.Minute).ExecuteWorkflow(workflow, input...)
	return s, env
}

func result[T any](t *testing.T, env *testsuite.TestWorkflowEnvironment) (r T) {
	require.NoError(t, env.GetWorkflowResult(&r))
	return r
}

func TestABatchTakesItsStepsInOrderAndRetriesOnlyTheOneThatFailed(t *testing.T) {
	s, env := run(map[string][]error{"transform 7": {errOutage}, "publish 7": {errOutage, errOutage}}, workflows.Batch, seventh)
	require.Equal(t, "scan 7", s.called()[0])
	require.Equal(t, []string{"transform 7", "transform 7", "publish 7", "publish 7", "publish 7", "mark 7"}, s.besidesScans())
	require.Equal(t, workflows.BatchResult{
		Scanned: hub.Scanned{Changes: 4}, Transformed: hub.Transformed{Entries: 3}, Published: hub.Published{Messages: 2}, Notified: hub.Notified{Batches: 1},
	}, result[workflows.BatchResult](t, env))
}

func TestTransformNeverRunsWithoutAScan(t *testing.T) {
	s, env := run(map[string][]error{"scan 7": slices.Repeat([]error{errOutage}, 4)}, workflows.Batch, seventh)
	require.NoError(t, env.GetWorkflowError())
	require.Greater(t, slices.Index(s.called(), "transform 7"), 4)
}

func TestAPublishThatCameTooSoonIsMadeUpForAfterTransform(t *testing.T) {
	s, env := run(map[string][]error{"await": {context.DeadlineExceeded}}, workflows.Batch, seventh)
	require.Equal(t, []string{"transform 7", "publish 7", "mark 7"}, s.besidesScans())
	require.Equal(t, hub.Published{Messages: 2}, result[workflows.BatchResult](t, env).Published)
}

func TestAHopelessFailureEndsAWorkflowAtOnce(t *testing.T) {
	for _, c := range []struct {
		workflow, input any
		calls           []string
		cause           error
	}{
		{workflows.Batch, seventh, []string{"transform 7"}, store.ErrPassed},
		{workflows.Replay, seventh, []string{"replay 7"}, hub.ErrNotInLog},
		{workflows.Verify, writer.VerifyOptions{Repair: true}, []string{"verify true"}, writer.ErrBehind},
	} {
		s, env := run(map[string][]error{c.calls[len(c.calls)-1]: {fmt.Errorf("wrapped: %w", c.cause)}}, c.workflow, c.input)
		require.Equal(t, c.calls, s.besidesScans())
		var failure *temporal.ApplicationError
		require.ErrorAs(t, env.GetWorkflowError(), &failure)
		require.Contains(t, failure.Message(), c.cause.Error())
		require.NoError(t, failure.Unwrap(), "the causes stay out of the history")
	}
}

func TestWhatAnOperatorWaitsForGivesUpInTheEnd(t *testing.T) {
	outage := slices.Repeat([]error{errOutage}, 1000)
	s, env := run(map[string][]error{"resync [pupil]": outage}, workflows.Resync, activities.EntityList{Entities: []string{"pupil"}})
	require.ErrorContains(t, env.GetWorkflowError(), errOutage.Error())
	require.Len(t, s.calls, 20)
}

func TestApplyOutlastsAnOutage(t *testing.T) {
	s, env := run(map[string][]error{"step 3": slices.Repeat([]error{errOutage}, 7)}, workflows.Apply, subscriber.Job{Step: 3})
	require.Equal(t, writer.Result{Written: 8}, result[writer.Result](t, env))
	require.Len(t, s.calls, 8)
}

func TestArchiveKeepsOneCutOffThroughItsRetries(t *testing.T) {
	s, env := run(map[string][]error{"move": {errOutage}}, workflows.Archive)
	require.Equal(t, []string{"move", "move", "prune"}, s.calls)
	require.Equal(t, s.moments[0], s.moments[1])
	require.Equal(t, workflows.ArchiveResult{Moved: 5, Pruned: hub.Pruned{Log: 6}}, result[workflows.ArchiveResult](t, env))
}

func TestATimerSleepsUntilJustBeforeItsMoment(t *testing.T) {
	due := time.Now().Add(48 * time.Hour).UTC()
	s, env := run(nil, workflows.Timer, activities.Moment{At: due})
	require.NoError(t, env.GetWorkflowError())
	require.Equal(t, []time.Time{due}, s.moments)
	require.WithinRange(t, env.Now(), due.Add(-time.Minute), due.Add(time.Minute))
}
