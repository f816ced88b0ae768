package workflows_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/workflows"
)

var record = flag.Bool("record", false, "record the histories that testdata lacks")

var all = []any{
	workflows.Batch, workflows.Apply, workflows.ApplyGroup, workflows.Archive, workflows.Replay, workflows.Resync, workflows.Verify,
	workflows.Timer,
}

// recordings names each history in testdata, and says how it came about.
var recordings = []struct {
	name     string
	workflow any
	input    []any
	failures map[string][]error
}{
	{"batch_small", workflows.Batch, []any{smallBatch}, nil},
	{"batch_large", workflows.Batch, []any{largeBatch}, nil},
	{"batch_retried", workflows.Batch, []any{smallBatch}, map[string][]error{"publish 7": {errOutage, errOutage}}},
	{"batch_refused", workflows.Batch, []any{smallBatch}, map[string][]error{"transform 7": {store.ErrNotNextBatch}}},
	{"apply_small", workflows.Apply, []any{subscriber.Job{Subscriber: "east", Step: 3, Task: subscriber.Deliver, After: 6, Last: 7}}, nil},
	{"apply_group", workflows.ApplyGroup, []any{[]subscriber.Job{{Subscriber: "east", Step: 3}, {Subscriber: "west", Step: 5}}}, nil},
	{"archive", workflows.Archive, nil, nil},
	{"replay", workflows.Replay, []any{seventh}, nil},
	{"resync", workflows.Resync, []any{activities.EntityList{Entities: []string{"pupil"}}}, nil},
	{"verify", workflows.Verify, []any{repairEast}, nil},
	{"timer", workflows.Timer, []any{activities.DueTime{At: time.Now().Add(15 * time.Second).UTC()}}, nil},
}

// A failure here means that an upgrade would end the workflows under way. That is safe only for those
// that the workers start again: Batch, Apply, ApplyGroup and Timer. To record a new shape, add a line to recordings and run
//
//	go test ./workflows -record
func TestRecordedHistoriesReplay(t *testing.T) {
	for _, r := range recordings {
		t.Run(r.name, func(t *testing.T) {
			path := filepath.Join("testdata", r.name+".json")
			if _, err := os.Stat(path); err != nil && *record {
				require.NoError(t, os.WriteFile(path, historyOf(t, newScript(r.failures), r.workflow, r.input), 0o644))
			}
			replayer := worker.NewWorkflowReplayer()
			for _, workflow := range all {
				replayer.RegisterWorkflow(workflow)
			}
			require.NoError(t, replayer.ReplayWorkflowHistoryFromJSONFile(quiet, path))
		})
	}
}

// stickyQueue matches the name of a worker's own queue, which starts with its host's.
var stickyQueue = regexp.MustCompile(`"[^"]*(:[0-9a-f-]{36}")`)

// historyOf runs a workflow on a real server.
func historyOf(t *testing.T, s *script, workflow any, input []any) []byte {
	c := startWorker(t, s, workflow)
	run, err := c.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: t.Name(), TaskQueue: t.Name()}, workflow, input...)
	require.NoError(t, err)

	h := history.History{Events: eventsOf(t, c, run.GetID())}
	text, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(&h)
	require.NoError(t, err)
	scrubbed := jsontext.Value(stickyQueue.ReplaceAll(text, []byte(`"host$1`)))
	require.NoError(t, scrubbed.Compact())
	return append(scrubbed, '\n')
}

func TestEveryResetOfABatchPublishesAgain(t *testing.T) {
	ctx, s := t.Context(), newScript(nil)
	c := startWorker(t, s, workflows.Batch)
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: t.Name(), TaskQueue: t.Name()}, workflows.Batch, largeBatch)
	require.NoError(t, err)
	require.NoError(t, run.Get(ctx, nil))

	want := []string{"scan 7", "transform 7", "publish 7", "mark 7"}
	for range 2 {
		var lastTask *history.HistoryEvent
		for _, event := range eventsOf(t, c, run.GetID()) {
			if event.EventType == enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
				lastTask = event
			}
		}
		reset, err := c.ResetWorkflowExecution(ctx, &workflowservice.ResetWorkflowExecutionRequest{
			Namespace:                 client.DefaultNamespace,
			WorkflowExecution:         &common.WorkflowExecution{WorkflowId: run.GetID()},
			WorkflowTaskFinishEventId: lastTask.EventId,
		})
		require.NoError(t, err)
		require.NoError(t, c.GetWorkflow(ctx, run.GetID(), reset.RunId).Get(ctx, nil))
		want = append(want, "publish 7", "mark 7", "replay 7")
		require.Equal(t, want, s.called())
	}
}

// startWorker runs a workflow's worker on a real server, with the test's name for its queue.
func startWorker(t *testing.T, s *script, workflow any) client.Client {
	c, err := client.Dial(client.Options{HostPort: testenv.Temporal(t).Address, Identity: "worker", Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	w := worker.New(c, t.Name(), worker.Options{})
	w.RegisterWorkflow(workflow)
	s.register(w.RegisterActivity)
	require.NoError(t, w.Start())
	t.Cleanup(w.Stop)
	return c
}

// eventsOf waits for a workflow's latest run to end, and returns its history.
func eventsOf(t *testing.T, c client.Client, id string) (all []*history.HistoryEvent) {
	events := c.GetWorkflowHistory(t.Context(), id, "", true, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for events.HasNext() {
		event, err := events.Next()
		require.NoError(t, err)
		all = append(all, event)
	}
	return all
}
