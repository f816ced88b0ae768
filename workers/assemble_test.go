package workers

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.uber.org/fx"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTheGraphOfEachRoleIsWhole(t *testing.T) {
	for _, only := range []string{"", health.Hub, "east"} {
		in, o := &site.Installation{File: new(config.File)}, Options{Only: only}
		require.NoError(t, fx.ValidateApp(assemble(in, o, true), fx.NopLogger), only)
		sr := newSiteRunner(newRunner(in, new(Temporal), nil, o), "edu", "uid")
		require.NoError(t, fx.ValidateApp(sr.assemble(&site.Site{}, func() {}), fx.NopLogger), only)
	}
}

func TestSchedulesAreAsTheConfigSays(t *testing.T) {
	t.Parallel()
	temporal := dialShared(t)
	ctx, home := t.Context(), store.Site{UID: "uid"}
	revision := func(hub, at, resync string) store.Revision {
		return store.Revision{Definitions: config.Definitions{
			Hub: &config.Hub{Name: hub, Archive: config.Archive{At: at, Zone: "Asia/Shanghai"},
				Entities: []config.Entity{{Name: "pupil", Resync: resync}, {Name: "room"}}},
			Subscribers: []config.Subscriber{
				{Name: "east", Verify: "@daily"}, {Name: "west"}, {Name: "north", Verify: config.Off}, {Name: "hook"},
			},
		}}
	}
	verifiable := func(def config.Subscriber) bool { return def.Name != "hook" }
	west := "Verify tidings-verify-uid " + lastDailyTime("uid/west", time.Now()).Format("15:04")
	follow := func(rev store.Revision) {
		_, err := temporal.setSchedules(ctx, schedulePrefix(home, rev), schedulesOf(home, rev, verifiable))
		require.NoError(t, err)
	}
	// await waits for the listing, which lags, to hold each id with its workflow, queue and next time in UTC.
	await := func(want map[string]string) {
		testenv.Until(t, "the schedules", func() bool {
			got := map[string]string{}
			list, err := temporal.ScheduleClient().List(ctx, client.ScheduleListOptions{})
			require.NoError(t, err)
			for list.HasNext() {
				entry, err := list.Next()
				require.NoError(t, err)
				d, err := temporal.ScheduleClient().GetHandle(ctx, entry.ID).Describe(ctx)
				if err != nil {
					return false
				}
				action := d.Schedule.Action.(*client.ScheduleWorkflowAction)
				next := d.Info.NextActionTimes[0].In(time.UTC).Format("15:04")
				got[entry.ID] = strings.Join([]string{action.Workflow.(string), action.TaskQueue, next}, " ")
			}
			return maps.Equal(want, got)
		})
	}

	follow(revision("edu", "02:00", "30 9 * * *"))
	follow(revision("edu2", "08:00", ""))
	want := map[string]string{
		"edu/schedule/archive": "Archive tidings-edu 18:00", "edu/schedule/resync/pupil": "Audit tidings-edu 01:30",
		"edu/schedule/audit": "Audit tidings-edu 18:00", "edu2/schedule/audit": "Audit tidings-edu2 00:00",
		"edu/schedule/verify/west": west, "edu2/schedule/verify/west": west,
		"edu/schedule/verify/east": "Verify tidings-verify-uid 16:00",
		"edu2/schedule/archive":    "Archive tidings-edu2 00:00", "edu2/schedule/verify/east": "Verify tidings-verify-uid 16:00",
	}
	await(want)

	archive := temporal.ScheduleClient().GetHandle(ctx, "edu/schedule/archive")
	require.NoError(t, archive.Pause(ctx, client.SchedulePauseOptions{}))
	changed := revision("edu", "03:15", "")
	changed.Hub.Audit = config.Off
	follow(changed)
	delete(want, "edu/schedule/audit")
	want["edu/schedule/archive"] = "Archive tidings-edu 19:15"
	delete(want, "edu/schedule/resync/pupil")
	await(want)
	d, err := archive.Describe(ctx)
	require.NoError(t, err)
	require.True(t, d.Schedule.State.Paused, "an operator's pause outlasts a revision")
	require.True(t, temporal.lacksSchedule(ctx, "edu/schedule/resync/pupil"))
}
