package workers

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber"
	"github.com/tidings/tidings/workflows"
)

const (
	maxGroup         = 64                     // steps in a group, and in all the groups that are under way
	groupGap         = 100 * time.Millisecond // between the starts of groups
	groupSlotTimeout = time.Second            // so that slow targets do not keep the slots
)

// groupMember is a step that waits for a group, or for its group's end.
type groupMember struct {
	hub string
	job subscriber.Job
	end func(needsApply bool)
}

// runInGroup has a small step tried by a workflow that it shares with others, since Temporal runs only some dozens of
// workflows a second. It returns as soon as the step is taken, whatever becomes of the others.
func (h *host) runInGroup(ctx context.Context, g *guest, hub string, job subscriber.Job) (needsApply bool, err error) {
	release, err := takeSlot(ctx, h.groupSlots)
	if err != nil {
		return false, err
	}
	defer release()
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	verdict := make(chan bool, 1)
	end := func(needsApply bool) {
		verdict <- needsApply
		stop()
	}
	select {
	case h.ungrouped <- groupMember{hub: hub, job: job, end: end}:
	case <-ctx.Done():
		return false, ctx.Err()
	}
	timer := time.AfterFunc(groupSlotTimeout, release)
	defer timer.Stop()
	if g.awaitStep(waiting, job.Step) || ctx.Err() != nil {
		return false, ctx.Err()
	}
	return <-verdict, nil
}

// startGroups gathers the waiting steps into groups, until the context ends.
func (h *host) startGroups(ctx context.Context) {
	for {
		byHub := map[string][]groupMember{}
		select {
		case first := <-h.ungrouped:
			byHub[first.hub] = []groupMember{first}
		case <-ctx.Done():
			return
		}
		for range min(len(h.ungrouped), maxGroup-1) {
			m := <-h.ungrouped
			byHub[m.hub] = append(byHub[m.hub], m)
		}
		for hub, members := range byHub {
			go h.runGroup(ctx, hub, members)
		}
		sleep.For(ctx, groupGap)
	}
}

// runGroup tells each member whether it needs an Apply of its own. All do if the group fails, and so meet the failure themselves.
func (h *host) runGroup(ctx context.Context, hub string, members []groupMember) {
	if len(members) == 1 {
		members[0].end(true)
		return
	}
	jobs := make([]subscriber.Job, len(members))
	for i, m := range members {
		jobs[i] = m.job
	}
	result, err := h.executeGroup(ctx, hub, jobs)
	for _, m := range members {
		m.end(err != nil || slices.Contains(result.Failed, m.job.Subscriber))
	}
}

func (h *host) executeGroup(ctx context.Context, hub string, jobs []subscriber.Job) (result workflows.GroupResult, err error) {
	ctx, stop := context.WithTimeout(ctx, resultTimeout)
	defer stop()
	options := client.StartWorkflowOptions{
		ID:                       hub + "/apply-group/" + store.NewID(),
		TaskQueue:                h.queue(),
		StaticSummary:            fmt.Sprintf("Apply to %d subscribers", len(jobs)),
		WorkflowExecutionTimeout: resultTimeout,
	}
	run, err := h.temporal.start(ctx, options, groupLabels(hub, jobs), "ApplyGroup", jobs)
	if err != nil {
		return result, err
	}
	err = run.Get(ctx, &result)
	return result, err
}

// groupLabels spans the batches of all the jobs.
func groupLabels(hub string, jobs []subscriber.Job) labels {
	all := labels{hub: hub}
	for _, job := range jobs {
		l := labelsOf(hub, job)
		if l.lastBatch == 0 {
			continue
		}
		if all.lastBatch == 0 || l.firstBatch < all.firstBatch {
			all.firstBatch = l.firstBatch
		}
		all.lastBatch = max(all.lastBatch, l.lastBatch)
	}
	return all
}
