package workers

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
)

// leftoverDelay lets the site's other processes start and take up their workflows first.
const leftoverDelay = 15 * time.Second

// endIfAbandoned terminates an open workflow on another of the site's queues for Applies, unless a worker is running it.
// A process with another --only leaves such a one, and its id would block the step for ever. A mistake costs little,
// since a follower starts its step again. It reports whether the workflow needs no further look.
func (h *host) endIfAbandoned(ctx context.Context, id, runID string) (settled bool) {
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	described, err := h.temporal.DescribeWorkflow(ctx, id, runID)
	if err != nil {
		return false
	}
	found := described.RawResponse
	if found.GetExecutionConfig().GetTaskQueue().GetName() == h.queue() {
		return true
	}
	isStarted := func(a *workflow.PendingActivityInfo) bool {
		return a.GetState() == enums.PENDING_ACTIVITY_STATE_STARTED
	}
	deciding := found.GetPendingWorkflowTask().GetState() == enums.PENDING_WORKFLOW_TASK_STATE_STARTED
	if deciding || slices.ContainsFunc(found.GetPendingActivities(), isStarted) {
		return false
	}
	return h.temporal.TerminateWorkflow(ctx, id, runID, "no worker runs it; its subscriber is served on "+h.queue()) == nil
}

// endLeftovers looks once for the abandoned workflows that block no step, which Temporal would keep open for ever.
func (h *host) endLeftovers(ctx context.Context) {
	request := &workflowservice.ListWorkflowExecutionsRequest{
		Query: "ExecutionStatus = 'Running' AND TaskQueue STARTS_WITH '" + applyQueuePrefix + "' AND TaskQueue != '" + h.queue() + "'",
	}
	for {
		page, err := h.temporal.ListWorkflow(ctx, request)
		if err != nil {
			slog.DebugContext(ctx, "workflows that were left open stay so", "error", err)
			return
		}
		for _, open := range page.GetExecutions() {
			if strings.HasSuffix(open.GetTaskQueue(), "-"+h.site.Store.UID) {
				h.endIfAbandoned(ctx, open.GetExecution().GetWorkflowId(), open.GetExecution().GetRunId())
			}
		}
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 {
			return
		}
	}
}
