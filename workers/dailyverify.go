package workers

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/store"
)

const (
	day              = 24 * time.Hour
	dailyVerifyPoll  = 30 * time.Second
	dailyVerifyPause = 2 * time.Second // after each start, since many are due when a process has been down
)

// hasDailySchedules reports whether a site has few enough subscribers for each default Verify to have a Schedule,
// which keeps a workflow open in Temporal.
func hasDailySchedules(rev store.Revision) bool { return len(rev.Subscribers) <= maxUncrowded }

// verifyDaily starts the default Verify of each subscriber that the process runs, unless Schedules do.
// The workflow's id has the day, so it runs once, however many processes start it and however late.
func (sv *supervisor) verifyDaily(ctx context.Context, rev store.Revision, running map[string]config.Subscriber) {
	if hasDailySchedules(rev) || len(running) == 0 || sleep.For(ctx, dailyVerifyPoll) != nil {
		return
	}
	verifiable := verifiableIn(ctx, sv.site, rev)
	started := map[string]time.Time{}
	sv.board.Repeat(ctx, health.Process, "daily verify", func(ctx context.Context) error {
		stamp, err := sv.site.Store.Revisions().Stamp(ctx, rev.Number)
		if err != nil {
			return err
		}
		for name, def := range running {
			due := lastDailyTime(stamp.UID+"/"+name, time.Now())
			if def.Verify != "" || due.Before(stamp.AppliedAt) || due.Equal(started[name]) || !verifiable(def) {
				continue
			}
			if err := sv.temporal.startDailyVerify(ctx, sv.site.Store, subscriberLabels(rev, name), due); err != nil {
				return err
			}
			started[name] = due
			sleep.For(ctx, dailyVerifyPause)
		}
		sleep.For(ctx, dailyVerifyPoll)
		return nil
	})
}

// startDailyVerify does nothing if that day's has been started.
func (t *Temporal) startDailyVerify(ctx context.Context, s store.Site, l labels, due time.Time) error {
	options := client.StartWorkflowOptions{
		ID:                       "verify/" + l.subscriber + "/daily/" + due.Format(time.DateOnly) + "/" + s.UID,
		TaskQueue:                verifyQueue(s),
		WorkflowIDReusePolicy:    enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowExecutionTimeout: scheduledTimeout,
	}
	_, err := t.start(ctx, options, l, "Verify", scheduledVerify(l.subscriber))
	return err
}

// lastDailyTime returns the latest time, up to now, at the minute of the day that a name's hash picks.
func lastDailyTime(name string, now time.Time) time.Time {
	sum := sha256.Sum256([]byte(name))
	offset := time.Duration(binary.BigEndian.Uint32(sum[:])%(24*60)) * time.Minute
	return now.UTC().Add(-offset).Truncate(day).Add(offset)
}

// verifiableIn returns a test of whether a subscriber has anything to verify: a target that can be read back, and a rule
// for records. It asks each remote hub once. If that fails, the hub's entities are taken to have records.
func verifiableIn(ctx context.Context, s *site.Site, rev store.Revision) func(config.Subscriber) bool {
	schemas := map[config.URL][]wire.Schema{}
	for _, e := range rev.Entities {
		schemas[""] = append(schemas[""], e.Schema)
	}
	return func(def config.Subscriber) bool {
		if strings.HasPrefix(def.Target.Scheme(), "webhook+") {
			return false
		}
		if _, asked := schemas[def.Feed]; !asked && def.Feed != "" {
			asking, stop := context.WithTimeout(ctx, callTimeout)
			defer stop()
			hub, _ := s.FeedOf(def).Hub(asking)
			schemas[def.Feed] = hub.Schemas
		}
		return slices.ContainsFunc(def.Rules, func(r config.Rule) bool {
			return !slices.ContainsFunc(schemas[def.Feed], func(s wire.Schema) bool { return s.Entity == r.Entity && s.Events })
		})
	}
}
