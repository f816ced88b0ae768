package workers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// scheduledTimeout ends a run that hangs, since a Schedule skips while its last run is open.
const scheduledTimeout = 20 * time.Hour

// schedulePrefix starts the id of each of a site's Schedules, and of no other's.
func schedulePrefix(s store.Site, rev store.Revision) string {
	if rev.Hub != nil {
		return rev.Hub.Name + "/schedule/"
	}
	return s.UID + "/schedule/"
}

// schedules returns the Schedules that a revision asks for.
func schedules(s store.Site, rev store.Revision) (wanted []client.ScheduleOptions) {
	zone := "UTC"
	add := func(name, cron, queue, workflow string, input ...any) {
		if id := schedulePrefix(s, rev) + name; cron != "" {
			wanted = append(wanted, client.ScheduleOptions{
				ID: id, Spec: client.ScheduleSpec{CronExpressions: []string{cron}, TimeZoneName: zone},
				Action: &client.ScheduleWorkflowAction{ID: id, Workflow: workflow, Args: input, TaskQueue: queue, WorkflowExecutionTimeout: scheduledTimeout},
			})
		}
	}
	if h := rev.Hub; h != nil {
		zone = h.Archive.Zone
		at, _ := time.Parse("15:04", h.Archive.At) // the config was validated
		add("archive", fmt.Sprintf("%d %d * * *", at.Minute(), at.Hour()), hubQueue(h.Name), "Archive")
		for _, e := range h.Entities {
			add("resync/"+e.Name, e.Resync, hubQueue(h.Name), "Resync", activities.EntityList{Entities: []string{e.Name}})
		}
	}
	for _, def := range rev.Subscribers {
		add("verify/"+def.Name, def.Verify, subscriberQueue(s, def.Name), "Verify", writer.VerifyOptions{})
	}
	return wanted
}

// schedule makes the Schedules under a prefix the wanted ones. One that an operator has paused stays so.
func (t *Temporal) schedule(ctx context.Context, prefix string, wanted []client.ScheduleOptions) error {
	ctx, stop := context.WithTimeout(ctx, 2*callTimeout+time.Duration(len(wanted))*time.Second)
	defer stop()
	keep := map[string]bool{}
	for _, o := range wanted {
		keep[o.ID] = true
		_, err := t.ScheduleClient().Create(ctx, o)
		if errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
			err = t.ScheduleClient().GetHandle(ctx, o.ID).Update(ctx, client.ScheduleUpdateOptions{
				DoUpdate: func(in client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
					in.Description.Schedule.Spec, in.Description.Schedule.Action = &o.Spec, o.Action
					return &client.ScheduleUpdate{Schedule: &in.Description.Schedule}, nil
				},
			})
		}
		if err != nil {
			return t.failed(fmt.Errorf("schedule %s: %w", o.ID, err))
		}
	}
	all, err := t.ScheduleClient().List(ctx, client.ScheduleListOptions{})
	for err == nil && all.HasNext() {
		var entry *client.ScheduleListEntry
		if entry, err = all.Next(); err == nil && strings.HasPrefix(entry.ID, prefix) && !keep[entry.ID] {
			if err = t.ScheduleClient().GetHandle(ctx, entry.ID).Delete(ctx); notFound(err) {
				err = nil
			}
		}
	}
	return t.failed(err)
}

// lost reports whether Temporal no longer has a Schedule.
func (t *Temporal) lost(ctx context.Context, id string) bool {
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	_, err := t.ScheduleClient().GetHandle(ctx, id).Describe(ctx)
	return notFound(err)
}

func notFound(err error) bool {
	_, is := errors.AsType[*serviceerror.NotFound](err)
	return is
}
