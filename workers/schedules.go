package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// scheduledTimeout ends a run that hangs, since a Schedule skips while its last run is open.
const scheduledTimeout = 20 * time.Hour

// schedule is a Temporal Schedule that a revision asks for.
type schedule struct {
	spec   client.ScheduleSpec
	action client.ScheduleWorkflowAction // its id is the Schedule's too
	labels labels
}

// schedulePrefix starts the id of each of a site's Schedules, and of no other site's.
func schedulePrefix(s store.Site, rev store.Revision) string {
	if rev.Hub != nil {
		return rev.Hub.Name + "/schedule/"
	}
	return s.UID + "/schedule/"
}

func schedulesOf(s store.Site, rev store.Revision, verifiable func(config.Subscriber) bool) (wanted []schedule) {
	zone := "UTC"
	add := func(name, cron string, l labels, action client.ScheduleWorkflowAction) {
		if cron == "" || cron == config.Off {
			return
		}
		action.ID = schedulePrefix(s, rev) + name
		action.WorkflowExecutionTimeout = scheduledTimeout
		spec := client.ScheduleSpec{CronExpressions: []string{cron}, TimeZoneName: zone}
		wanted = append(wanted, schedule{spec: spec, action: action, labels: l})
	}
	if h := rev.Hub; h != nil {
		zone = h.Archive.Zone
		at, _ := time.Parse("15:04", h.Archive.At) // the config was validated
		daily := fmt.Sprintf("%d %d * * *", at.Minute(), at.Hour())
		add("archive", daily, labels{hub: h.Name}, client.ScheduleWorkflowAction{Workflow: "Archive", TaskQueue: hubQueue(h.Name)})
		audit := func(entities ...string) client.ScheduleWorkflowAction {
			list := activities.EntityList{Entities: entities}
			return client.ScheduleWorkflowAction{Workflow: "Audit", TaskQueue: hubQueue(h.Name), Args: []any{list}}
		}
		add("audit", cmp.Or(h.Audit, daily), labels{hub: h.Name}, audit())
		for _, e := range h.Entities {
			add("resync/"+e.Name, e.Resync, labels{hub: h.Name}, audit(e.Name))
		}
	}
	addVerify := func(name, cron string) {
		verify := client.ScheduleWorkflowAction{Workflow: "Verify", TaskQueue: verifyQueue(s), Args: []any{scheduledVerify(name)}}
		add("verify/"+name, cron, subscriberLabels(rev, name), verify)
	}
	for _, def := range rev.Subscribers {
		addVerify(def.Name, def.Verify)
	}
	if !hasDailySchedules(rev) {
		return wanted
	}
	zone = "UTC"
	for _, def := range rev.Subscribers {
		if def.Verify == "" && verifiable(def) {
			at := lastDailyTime(s.UID+"/"+def.Name, time.Now())
			addVerify(def.Name, fmt.Sprintf("%d %d * * *", at.Minute(), at.Hour()))
		}
	}
	return wanted
}

func scheduledVerify(name string) activities.VerifyInput {
	return activities.VerifyInput{Subscriber: name, VerifyOptions: writer.VerifyOptions{Scheduled: true}}
}

// subscriberLabels names the hub too, if the subscriber follows the one in its own site.
func subscriberLabels(rev store.Revision, name string) labels {
	for _, def := range rev.Subscribers {
		if def.Name == name && def.Feed == "" && rev.Hub != nil {
			return labels{hub: rev.Hub.Name, subscriber: name}
		}
	}
	return labels{subscriber: name}
}

// setSchedules makes the Schedules under a prefix the wanted ones. It reports whether all have their search attributes.
func (t *Temporal) setSchedules(ctx context.Context, prefix string, wanted []schedule) (searchable bool, err error) {
	ctx, stop := context.WithTimeout(ctx, 2*callTimeout+time.Duration(len(wanted))*time.Second)
	defer stop()
	searchable = true
	existing, err := t.listSchedules(ctx, prefix)
	if err != nil {
		return false, t.failed(err)
	}
	unwanted := maps.Clone(existing)
	for _, s := range wanted {
		delete(unwanted, s.action.ID)
		sent, err := t.withAttributes(ctx, s.labels, func(attributes temporal.SearchAttributes) error {
			s.action.TypedSearchAttributes = attributes
			return t.upsertSchedule(ctx, s)
		})
		if err != nil {
			return false, t.failed(fmt.Errorf("schedule %s: %w", s.action.ID, err))
		}
		searchable = searchable && sent
	}
	return searchable, t.failed(t.deleteSchedules(ctx, unwanted))
}

// upsertSchedule leaves a Schedule paused that an operator has paused.
func (t *Temporal) upsertSchedule(ctx context.Context, s schedule) error {
	_, err := t.ScheduleClient().Create(ctx, client.ScheduleOptions{ID: s.action.ID, Spec: s.spec, Action: &s.action})
	if !errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		return err
	}
	return t.ScheduleClient().GetHandle(ctx, s.action.ID).Update(ctx, client.ScheduleUpdateOptions{
		DoUpdate: func(in client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
			updated := in.Description.Schedule
			updated.Spec = &s.spec
			updated.Action = &s.action
			return &client.ScheduleUpdate{Schedule: &updated}, nil
		},
	})
}

// listSchedules returns the ids under a prefix. Temporal's listing may be a few seconds old.
func (t *Temporal) listSchedules(ctx context.Context, prefix string) (map[string]bool, error) {
	all, err := t.ScheduleClient().List(ctx, client.ScheduleListOptions{})
	if err != nil {
		return nil, err
	}
	ids := map[string]bool{}
	for all.HasNext() {
		entry, err := all.Next()
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(entry.ID, prefix) {
			ids[entry.ID] = true
		}
	}
	return ids, nil
}

func (t *Temporal) deleteSchedules(ctx context.Context, ids map[string]bool) error {
	for id := range ids {
		if err := t.ScheduleClient().GetHandle(ctx, id).Delete(ctx); err != nil && !isNotFound(err) {
			return err
		}
	}
	return nil
}

// lacksSchedule reports whether Temporal answers that it has no such Schedule.
func (t *Temporal) lacksSchedule(ctx context.Context, id string) bool {
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	_, err := t.ScheduleClient().GetHandle(ctx, id).Describe(ctx)
	return isNotFound(err)
}

func isNotFound(err error) bool {
	_, is := errors.AsType[*serviceerror.NotFound](err)
	return is
}
