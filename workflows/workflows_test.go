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
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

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
	errOutage  = errors.New("the server is out of reach")
	errHang    = errors.New("the call hangs until its context ends")
	seventh    = activities.BatchRef{Batch: 7}
	smallBatch = workflows.BatchInput{BatchRef: seventh}
	largeBatch = workflows.BatchInput{BatchRef: seventh, Large: true}
	repairEast = activities.VerifyInput{Subscriber: "east", VerifyOptions: writer.VerifyOptions{Repair: true}}
	quiet      = log.NewStructuredLogger(slog.New(slog.DiscardHandler))
)

// fansOut is a batch whose few changes touch many records.
const fansOut = 8

// script stands behind the real activities. It notes each call, and fails as often as it is told to.
type script struct {
	mu       sync.Mutex
	failures map[string][]error
	calls    []string
	regular  []string // the calls that were not local activities
	moments  []time.Time
}

func newScript(failures map[string][]error) *script {
	return &script{failures: failures}
}

func (s *script) called() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

func (s *script) call(ctx context.Context, name string) error {
	s.mu.Lock()
	s.calls = append(s.calls, name)
	if !activity.GetInfo(ctx).IsLocalActivity {
		s.regular = append(s.regular, name)
	}
	s.mu.Unlock()
	err := s.fail(name)
	if errors.Is(err, errHang) {
		<-ctx.Done()
	}
	return err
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

func (s *script) Scan(ctx context.Context, n int64) (hub.Scanned, error) {
	scanned := hub.Scanned{Changes: 4}
	if n == fansOut {
		scanned.Records = hub.LargeBatch
	}
	return scanned, s.call(ctx, fmt.Sprint("scan ", n))
}

func (s *script) Transform(ctx context.Context, n int64) (hub.Transformed, error) {
	return hub.Transformed{Entries: 3}, s.call(ctx, fmt.Sprint("transform ", n))
}

func (s *script) Publish(ctx context.Context, n int64) (hub.Published, error) {
	return hub.Published{Messages: 2}, s.call(ctx, fmt.Sprint("publish ", n))
}

func (s *script) MarkNotified(ctx context.Context, n int64) (hub.Notified, error) {
	return hub.Notified{Batches: 1}, s.call(ctx, fmt.Sprint("mark ", n))
}

func (s *script) Replay(ctx context.Context, n int64) (hub.Published, error) {
	return hub.Published{Messages: 2}, s.call(ctx, fmt.Sprint("replay ", n))
}

func (s *script) MoveChanges(ctx context.Context, before time.Time) (int, error) {
	s.moments = append(s.moments, before)
	return 5, s.call(ctx, "move")
}

func (s *script) Prune(ctx context.Context, _ time.Time) (hub.Pruned, error) {
	return hub.Pruned{Log: 6}, s.call(ctx, "prune")
}

func (s *script) ScheduleAudit(ctx context.Context, entities []string) error {
	return s.call(ctx, fmt.Sprint("audit ", entities))
}

func (s *script) Resync(ctx context.Context, entities []string) error {
	return s.call(ctx, fmt.Sprint("resync ", entities))
}

func (s *script) Release(ctx context.Context, at time.Time) error {
	s.moments = append(s.moments, at)
	return s.call(ctx, "release")
}

func (s *script) Do(ctx context.Context, job subscriber.Job) (subscriber.Outcome, error) {
	return subscriber.Outcome{Result: writer.Result{Written: 8}, LastBatch: 9}, s.call(ctx, fmt.Sprint("step ", job.Step))
}

func (s *script) Verify(ctx context.Context, _, _ string, how writer.VerifyOptions) (writer.Tally, error) {
	return writer.Tally{Rows: 9}, s.call(ctx, fmt.Sprint("verify ", how.Repair))
}

func (s *script) register(register func(any)) {
	board := health.NewBoard()
	register(&activities.Hub{Hub: s, Board: board})
	register(&activities.Subscriber{Subscriber: s, Board: board})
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
	s, env := run(map[string][]error{"transform 7": {errOutage}, "publish 7": {errOutage, errOutage}}, workflows.Batch, smallBatch)
	require.Equal(t, []string{"scan 7", "transform 7", "transform 7", "publish 7", "publish 7", "publish 7", "mark 7"}, s.called())
	require.Equal(t, []string{"transform 7", "publish 7", "publish 7"}, s.regular, "only the first try is local")

	r := result[workflows.BatchResult](t, env)
	require.Equal(t, hub.Scanned{Changes: 4}, r.Scanned.Scanned)
	require.Equal(t, hub.Transformed{Entries: 3}, r.Transformed.Transformed)
	require.Equal(t, hub.Published{Messages: 2}, r.Published.Published)
	require.Equal(t, hub.Notified{Batches: 1}, r.Notified.Notified)
	require.Zero(t, r.Republished)
}

func TestOnlyLargeWorkStartsAsRegularActivities(t *testing.T) {
	for _, c := range []struct {
		workflow, input any
		regular         []string
	}{
		{workflows.Batch, smallBatch, nil},
		{workflows.Batch, largeBatch, []string{"transform 7"}},
		{workflows.Batch, workflows.BatchInput{BatchRef: activities.BatchRef{Batch: fansOut}}, []string{"transform 8"}},
		{workflows.Apply, subscriber.Job{Step: 3}, nil},
		{workflows.Apply, subscriber.Job{Step: 3, Large: true}, nil},
		{workflows.Apply, subscriber.Job{Step: 3, Long: true}, []string{"step 3"}},
	} {
		s, env := run(nil, c.workflow, c.input)
		require.NoError(t, env.GetWorkflowError())
		require.Equal(t, c.regular, s.regular)
	}
}

func TestAStepThatRunsLongBecomesARegularActivity(t *testing.T) {
	s, env := run(map[string][]error{"step 3": {errHang}}, workflows.Apply, subscriber.Job{Step: 3})
	require.Equal(t, 8, result[activities.WriteResult](t, env).Written)
	require.Equal(t, []string{"step 3", "step 3"}, s.called())
	require.Equal(t, []string{"step 3"}, s.regular)
}

func TestANonRetryableFailureEndsAWorkflowAtOnce(t *testing.T) {
	for _, c := range []struct {
		workflow, input any
		calls           []string
		cause           error
	}{
		{workflows.Batch, smallBatch, []string{"scan 7", "transform 7"}, store.ErrNotNextBatch},
		{workflows.Replay, seventh, []string{"replay 7"}, hub.ErrNotInLog},
		{workflows.Verify, repairEast, []string{"verify true"}, writer.ErrBehind},
	} {
		s, env := run(map[string][]error{c.calls[len(c.calls)-1]: {fmt.Errorf("wrapped: %w", c.cause)}}, c.workflow, c.input)
		require.Equal(t, c.calls, s.called())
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

func TestAGroupNamesTheStepsThatFailedAndRetriesNone(t *testing.T) {
	jobs := []subscriber.Job{{Subscriber: "east", Step: 1}, {Subscriber: "west", Step: 2}, {Subscriber: "north", Step: 3}}
	s, env := run(map[string][]error{"step 2": {errOutage}}, workflows.ApplyGroup, jobs)
	require.Equal(t, workflows.GroupResult{Written: 16, Failed: []string{"west"}}, result[workflows.GroupResult](t, env))
	require.ElementsMatch(t, []string{"step 1", "step 2", "step 3"}, s.called())
	require.Empty(t, s.regular)
}

func TestVerifyAsksUntilItFindsTheSubscribersProcess(t *testing.T) {
	s, env := run(map[string][]error{"verify true": slices.Repeat([]error{activities.ErrNotHere}, 12)}, workflows.Verify, repairEast)
	require.Equal(t, writer.Tally{Rows: 9}, result[writer.Tally](t, env))
	require.Len(t, s.calls, 13)
}

func TestAnApplyIsFoundUnderTheBatchesThatItReallyCovered(t *testing.T) {
	searchedAs := func(started ...temporal.SearchAttributeUpdate) int64 {
		var suite testsuite.WorkflowTestSuite
		suite.SetLogger(quiet)
		env := suite.NewTestWorkflowEnvironment()
		newScript(nil).register(env.RegisterActivity)
		require.NoError(t, env.SetTypedSearchAttributesOnStart(temporal.NewSearchAttributes(started...)))
		env.ExecuteWorkflow(func(ctx workflow.Context) (int64, error) {
			_, err := workflows.Apply(ctx, subscriber.Job{Task: subscriber.Deliver, After: 6, Last: 7})
			last, _ := workflow.GetTypedSearchAttributes(ctx).GetInt64(workflows.LastBatchAttribute)
			return last, err
		})
		return result[int64](t, env)
	}
	require.EqualValues(t, 9, searchedAs(workflows.LastBatchAttribute.ValueSet(7)))
	require.Zero(t, searchedAs(), "a namespace without the attribute would refuse it")
}

func TestArchiveKeepsOneCutOffThroughItsRetries(t *testing.T) {
	s, env := run(map[string][]error{"move": {errOutage}}, workflows.Archive)
	require.Equal(t, []string{"move", "move", "prune"}, s.calls)
	require.Equal(t, s.moments[0], s.moments[1])
	require.Equal(t, workflows.ArchiveResult{Moved: 5, Pruned: hub.Pruned{Log: 6}}, result[workflows.ArchiveResult](t, env))
}

func TestATimerSleepsUntilJustBeforeItsMoment(t *testing.T) {
	due := time.Now().Add(48 * time.Hour).UTC()
	s, env := run(nil, workflows.Timer, activities.DueTime{At: due})
	require.NoError(t, env.GetWorkflowError())
	require.Equal(t, []time.Time{due}, s.moments)
	require.WithinRange(t, env.Now(), due.Add(-time.Minute), due.Add(time.Minute))
}
