package workers

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func dialShared(t *testing.T) *Temporal {
	file := new(config.File)
	file.Temporal = config.Temporal{Address: testenv.Temporal(t).Address, Namespace: "default"}
	temporal, err := NewTemporal(file)
	require.NoError(t, err)
	t.Cleanup(temporal.Close)
	return temporal
}

func TestADailyVerifyIsStartedOnceADay(t *testing.T) {
	t.Parallel()
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	due := lastDailyTime("uid/west", now)
	require.WithinRange(t, due, now.Add(-day), now)
	require.Equal(t, due, lastDailyTime("uid/west", due.Add(day-time.Second)))
	require.Equal(t, due.Add(day), lastDailyTime("uid/west", due.Add(day)))
	require.NotEqual(t, due, lastDailyTime("uid/east", now))

	ctx, temporal := t.Context(), dialShared(t)
	id := "verify/west/daily/" + due.Format(time.DateOnly) + "/uid"
	start := func() (runID string) {
		require.NoError(t, temporal.startDailyVerify(ctx, store.Site{UID: "uid"}, labels{subscriber: "west"}, due))
		return temporal.GetWorkflow(ctx, id, "").GetRunID()
	}
	first := start()
	require.NoError(t, temporal.TerminateWorkflow(ctx, id, first, "test"))
	require.Equal(t, first, start())
}

func TestManySubscribersGetNoDefaultSchedules(t *testing.T) {
	schedulesFor := func(subscribers int) []schedule {
		var rev store.Revision
		for i := range subscribers {
			rev.Subscribers = append(rev.Subscribers, config.Subscriber{Name: fmt.Sprint("s", i)})
		}
		return schedulesOf(store.Site{UID: "uid"}, rev, func(config.Subscriber) bool { return true })
	}
	require.Len(t, schedulesFor(maxUncrowded), maxUncrowded)
	require.Empty(t, schedulesFor(maxUncrowded+1))
}
