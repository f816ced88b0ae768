//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
	"github.com/tidings/tidings/workflows"
)

// temporalCLI runs Temporal's own command line, as an operator does.
func temporalCLI(t *testing.T, s *testsite.Site, args ...string) string {
	t.Helper()
	output, err := s.Temporal.CLI(t.Context(), args...)
	require.NoError(t, err)
	return output
}

func dialTemporal(t *testing.T, s *testsite.Site) client.Client {
	t.Helper()
	c, err := client.Dial(client.Options{HostPort: s.Temporal.Address})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

// findWorkflows waits until a search finds something, and returns the ids, latest first.
func findWorkflows(t *testing.T, c client.Client, query string) (ids []string) {
	t.Helper()
	testenv.Until(t, "Temporal finds "+query, func() bool {
		found, _ := c.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: query}) // it limits the rate
		for _, run := range found.GetExecutions() {
			ids = append(ids, run.GetExecution().GetWorkflowId())
		}
		return len(ids) > 0
	})
	return ids
}

// history returns a workflow's events as text, and its activities, local ones included.
func history(t *testing.T, c client.Client, id string) (text string, activities []string) {
	t.Helper()
	for events := c.GetWorkflowHistory(t.Context(), id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(t, err)
		text += event.String()
		if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled != nil {
			activities = append(activities, scheduled.GetActivityType().GetName())
		}
		if marker := event.GetMarkerRecordedEventAttributes(); marker.GetMarkerName() == "LocalActivity" {
			var local struct{ ActivityType string }
			require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(marker.Details["data"], &local))
			activities = append(activities, local.ActivityType)
		}
	}
	return text, activities
}

func TestOperatingThroughTemporal(t *testing.T) {
	t.Parallel()
	p := newPair(t, `CREATE TABLE seat (id text PRIMARY KEY, who text)`, `
hub:
  source: ${SOURCE}
  archive: {at: "03:40", zone: Asia/Urumqi}
  entities: {seat: {table: seat, resync: "0 4 * * 0"}}
subscribers:
  copy:
    target: ${TARGET}
    verify: "0 5 * * 0"
    rules: [{entity: seat}]
`)
	p.target.Exec(`ALTER TABLE seat ADD CHECK (who NOT LIKE '%refused')`)
	p.Up()
	p.Wait()
	temporal, broker := dialTemporal(t, p.Site), p.Listen("seat/#")
	ofHub := fmt.Sprintf("TidingsHub = '%s'", p.Hub)
	p.sync(`INSERT INTO seat VALUES ('private-1', 'private early'), ('private-2', 'private brief')`)
	original, messages := receive(t, broker, 0, 2)
	batch := fmt.Sprint(messages[0].Batch)
	batchID := p.Hub + "/batch/" + batch
	p.sync(`UPDATE seat SET who = 'private late'; DELETE FROM seat WHERE id = 'private-2'`)
	receive(t, broker, 0, 4)
	unharmed := func(p pair) {
		p.t.Helper()
		p.Wait()
		p.holds(seats, "private-1|private late")
	}

	p.step("a batch is four activities, with a summary and counts", func(t *testing.T, p pair) {
		require.Equal(t, []string{batchID}, findWorkflows(t, temporal, ofHub+" AND WorkflowType = 'Batch' AND TidingsBatch = "+batch))
		var result workflows.BatchResult
		require.NoError(t, temporal.GetWorkflow(t.Context(), batchID, "").Get(t.Context(), &result))
		require.Equal(t, 2, result.Scanned.Changes)
		require.Positive(t, result.Scanned.Milliseconds)
		require.Positive(t, result.Published.Milliseconds)
		text, activities := history(t, temporal, batchID)
		// On a busy machine a step may run long, and so twice.
		require.Equal(t, []string{"Scan", "Transform", "Publish", "MarkNotified"}, slices.Compact(activities))
		mentions(t, text, "Batch "+batch+" of hub "+p.Hub)
	})

	p.step("the archive runs on a schedule in its zone", func(t *testing.T, p pair) {
		schedule := temporal.ScheduleClient().GetHandle(t.Context(), p.Hub+"/schedule/archive")
		described, err := schedule.Describe(t.Context())
		require.NoError(t, err)
		require.Equal(t, "21:40", described.Info.NextActionTimes[0].UTC().Format("15:04"))
		require.NoError(t, schedule.Trigger(t.Context(), client.ScheduleTriggerOptions{}))
		eventually(t, p.source, `SELECT count(*) > 0 FROM tidings.change_archive`, "t")
		findWorkflows(t, temporal, fmt.Sprintf("%s AND WorkflowId STARTS_WITH '%s/schedule/archive'", ofHub, p.Hub))
		p.Must("archive")
		require.Equal(t, "0|5", p.source.Text(`SELECT (SELECT count(*) FROM tidings.change), count(*) FROM tidings.change_archive`))
	})

	p.step("an archived batch is replayed as it was", func(t *testing.T, p pair) {
		seen := len(broker.Packets())
		p.Must("replay", batch)
		temporalCLI(t, p.Site, "workflow", "execute", "--task-queue", "tidings-"+p.Hub, "--type", "Replay",
			"--input", `{"batch":`+batch+`}`)
		again, _ := receive(t, broker, seen, 4)
		require.Equal(t, []testsite.Packet{original[0], original[0]}, again)
		unharmed(p)
		fails(t, p.Run("replay", "9999"), 1, "9999")
		fails(t, p.Run("replay", "latest"), 2, "latest")
	})

	p.step("a reset Batch publishes again, and no reset does harm", func(t *testing.T, p pair) {
		applyID := findWorkflows(t, temporal, ofHub+" AND TidingsSubscriber = 'copy' AND TidingsBatch = "+batch)[0]
		head, seen := p.Status().Hub.Batch, len(broker.Packets())
		for _, id := range []string{batchID, applyID} {
			before := temporal.GetWorkflow(t.Context(), id, "").GetRunID()
			temporalCLI(t, p.Site, "workflow", "reset", "--workflow-id", id, "--type", "FirstWorkflowTask", "--reason", "test")
			run := temporal.GetWorkflow(t.Context(), id, "")
			require.NotEqual(t, before, run.GetRunID())
			require.NoError(t, run.Get(t.Context(), nil))
			unharmed(p)
		}
		require.Equal(t, head, p.Status().Hub.Batch)
		again, _ := receive(t, broker, seen, 2)
		require.Equal(t, original, again)
	})

	p.step("an Apply is found under each batch that it covered", func(t *testing.T, p pair) {
		p.Must("pause", "subscriber", "copy")
		awaitStatus(t, p.Site, "copy: paused")
		first := p.Status().Hub.Batch + 1
		for i := range 3 {
			seen := len(broker.Packets())
			p.source.Exec(fmt.Sprintf(`UPDATE seat SET who = 'private %s'`, []string{"one", "two", "late"}[i]))
			receive(t, broker, seen, 1)
		}
		p.Must("resume", "subscriber", "copy")
		unharmed(p)
		for batch := first; batch < first+3; batch++ {
			ids := findWorkflows(t, temporal, fmt.Sprintf(
				"%s AND WorkflowType = 'Apply' AND TidingsFirstBatch <= %d AND TidingsBatch >= %[2]d", ofHub, batch))
			require.Contains(t, ids[0], "/apply/copy/step-")
		}
	})

	p.step("a scheduled resync finds a write that left no trace", func(t *testing.T, p pair) {
		p.source.Exec(`BEGIN; INSERT INTO seat VALUES ('private-3', 'private unseen');
			DELETE FROM tidings.change WHERE xid = pg_current_xact_id(); COMMIT`)
		temporalCLI(t, p.Site, "schedule", "trigger", "--schedule-id", p.Hub+"/schedule/resync/seat")
		eventually(t, p.target, seats, "private-1|private late", "private-3|private unseen")
	})

	p.step("no history holds a key, a value or a database's address", func(t *testing.T, p pair) {
		p.syncParked(`INSERT INTO seat VALUES ('private-4', 'private refused')`)
		temporalCLI(t, p.Site, "schedule", "trigger", "--schedule-id", p.Hub+"/schedule/verify/copy")
		findWorkflows(t, temporal, ofHub+" AND WorkflowType = 'Verify' AND ExecutionStatus = 'Completed'")
		var all strings.Builder
		for _, id := range findWorkflows(t, temporal, ofHub) {
			text, _ := history(t, temporal, id)
			all.WriteString(text)
		}
		mentions(t, all.String(), `"Batch"`, `"Apply"`, `"Verify"`, `"Archive"`, `"Replay"`, `\"batch\":`+batch)
		require.NotContains(t, all.String(), "private")
		require.NotContains(t, all.String(), "postgres://")
	})

	p.step("uninstall removes the schedules", func(t *testing.T, p pair) {
		p.Must("uninstall")
		_, err := temporal.ScheduleClient().GetHandle(t.Context(), p.Hub+"/schedule/archive").Describe(t.Context())
		require.ErrorContains(t, err, "not found")
	})
}

// Temporal keeps an open workflow for ever, though the store that it belonged to is gone.
func TestAnApplyLeftOpenHoldsUpNoNamesake(t *testing.T) {
	t.Parallel()
	// Each hub has loaded its row before its subscriber starts, so both subscribers take the same steps.
	loaded := func() pair {
		p := newPair(t, seatTable, strings.Replace(seatHub, "hub:", "hub:\n  name: namesake", 1)+seatCopy)
		p.source.Exec(`INSERT INTO seat VALUES (1, 'Ada')`)
		p.Must("apply")
		hub := p.Start("--only", "hub")
		eventually(t, p.source, `SELECT count(*) FROM tidings_store.record`, "1")
		hub.Stop()
		return p
	}

	gone := loaded()
	gone.target.Session().Exec(`BEGIN; LOCK TABLE seat IN SHARE MODE`)
	process := gone.Start()
	findWorkflows(t, dialTemporal(t, gone.Site), "TidingsHub = 'namesake' AND WorkflowType = 'Apply' AND ExecutionStatus = 'Running'")
	process.Kill()

	p := loaded()
	p.Start()
	eventually(t, p.target, seats, "1|Ada")
}

// A release whose Batch had another shape scheduled its first three steps at once.
func TestABatchOfAnotherShapeIsEndedAndStartedAfresh(t *testing.T) {
	t.Parallel()
	p := newPair(t, seatTable, seatHub+seatCopy)
	p.source.Exec(`INSERT INTO seat VALUES (1, 'Ada')`)
	p.Must("apply")
	temporal, queue, id := dialTemporal(t, p.Site), "tidings-"+p.Hub, p.Hub+"/batch/1"

	former := worker.New(temporal, queue, worker.Options{LocalActivityWorkerOnly: true})
	former.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
		var last workflow.Future
		for _, step := range []string{"Scan", "Transform", "Publish"} {
			last = workflow.ExecuteActivity(ctx, step, map[string]int{"batch": 1})
		}
		return last.Get(ctx, nil)
	}, workflow.RegisterOptions{Name: "Batch"})
	require.NoError(t, former.Start())
	options := client.StartWorkflowOptions{ID: id, TaskQueue: queue}
	open, err := temporal.ExecuteWorkflow(t.Context(), options, "Batch", map[string]int{"batch": 1})
	require.NoError(t, err)
	testenv.Until(t, "the steps are scheduled", func() bool {
		_, activities := history(t, temporal, id)
		return len(activities) == 3
	})
	former.Stop()

	p.Start()
	require.Error(t, open.Get(t.Context(), nil))
	p.Wait()
	p.holds(seats, "1|Ada")
	eventually(t, p.source, `SELECT count(*) FROM tidings_store.batch WHERE notified_at IS NULL`, "0")
}
