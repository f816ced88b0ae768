package workers

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

const (
	desiredPoll  = 15 * time.Second // in any case; the runner wakes a site as soon as its state changes
	schedulePoll = 15 * time.Second
)

// supervisor keeps a site's roles in step with the latest revision.
type supervisor struct {
	site     *site.Site
	temporal *Temporal
	board    *health.Board
	options  Options
	changed  changes
	reopen   reopen
	followed followed

	desired     store.DesiredState
	host        *host
	subscribers map[string]*role
	scheduler   *role
}

// reopen makes the process close its site and open it again, to connect to another source or capture it another way.
type reopen func()

// followed is told of each revision that the site takes up.
type followed func(store.Revision)

// role is something that runs until it is stopped.
type role struct {
	def    config.Subscriber
	cancel context.CancelFunc
	done   chan struct{}
}

func startRole(ctx context.Context, def config.Subscriber, run func(context.Context)) *role {
	ctx, cancel := context.WithCancel(ctx)
	r := &role{def: def, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		run(ctx)
	}()
	return r
}

func (r *role) stop() {
	if r != nil {
		r.cancel()
		<-r.done
	}
}

func newSupervisor(s *site.Site, t *Temporal, board *health.Board, o Options, c changes, r reopen, f followed) *supervisor {
	sv := &supervisor{site: s, temporal: t, board: board, options: o, changed: c, reopen: r, followed: f, subscribers: map[string]*role{}}
	sv.host = newHost(s, t, board, o.Only)
	board.Runs(health.Hub, sv.runsHub())
	for _, def := range s.Revision.Subscribers {
		board.Runs(def.Name, o.includes(def.Name))
	}
	return sv
}

func (sv *supervisor) runsHub() bool { return sv.site.Hub != nil && sv.options.includes(health.Hub) }

// run returns once the context has ended and every role has stopped.
func (sv *supervisor) run(ctx context.Context) {
	var others sync.WaitGroup
	others.Go(func() { sv.host.run(ctx) })
	others.Go(func() { sv.board.KeepPosted(ctx, sv.site.Store) })
	others.Go(func() { sv.probe(ctx, health.Temporal, sv.temporal.ping) })
	others.Go(func() { status.NewTeller(sv.site, sv.options.includes).Run(ctx) })
	if sv.runsHub() {
		others.Go(func() { sv.probe(ctx, health.Broker, sv.site.PingBroker) })
		others.Go(func() { sv.inspectSource(ctx) })
		d := &dispatcher{
			name: sv.site.Revision.Hub.Name, hub: sv.site.Hub, log: sv.site.Store.Log(), temporal: sv.temporal, board: sv.board,
		}
		others.Go(func() { d.run(ctx) })
		others.Go(func() { sv.board.Repeat(ctx, health.Hub, "revise", admin.NewReviser(sv.site).Step) })
		if relay, ok := sv.site.Source.(source.Copy); ok {
			others.Go(func() { sv.board.Repeat(ctx, health.Hub, "follow", relay.Pull) })
		}
	}
	for sv.board.RetryUntilOK(ctx, health.Process, "revisions", sv.followDesired) {
		_ = sleep.OrWake(ctx, desiredPoll, sv.changed) // the loop checks the context
	}
	for _, r := range sv.subscribers {
		r.stop()
	}
	sv.scheduler.stop()
	others.Wait()
}

func (sv *supervisor) followDesired(ctx context.Context) error {
	desired, err := sv.site.Store.DesiredState(ctx)
	if err != nil || reflect.DeepEqual(desired, sv.desired) {
		return err
	}
	rev, err := sv.site.Store.Revisions().Latest(ctx)
	if err != nil {
		return err
	}
	sv.desired = desired
	sv.follow(ctx, rev)
	return nil
}

// follow restarts the subscribers that a revision changes. A hub reads each revision itself.
func (sv *supervisor) follow(ctx context.Context, rev store.Revision) {
	slog.InfoContext(ctx, "running", "site", sv.site.Store.Name, "revision", rev.Number)
	sv.followed(rev)
	if rev.Hub != nil && !rev.Hub.SameSource(sv.site.Revision.Hub) {
		sv.reopen()
		return
	}
	wanted := map[string]config.Subscriber{}
	for _, def := range rev.Subscribers {
		if sv.options.includes(def.Name) && !slices.Contains(sv.desired.Paused, def.Name) {
			wanted[def.Name] = def
		} else {
			sv.board.Runs(def.Name, false)
		}
	}
	changesMode := sv.host.crowded() != (len(wanted) > maxUncrowded)
	for name, r := range sv.subscribers { // all are cancelled first, so that they stop in parallel
		if changesMode || !reflect.DeepEqual(r.def, wanted[name]) {
			r.cancel()
		}
	}
	for name, r := range sv.subscribers {
		if changesMode || !reflect.DeepEqual(r.def, wanted[name]) {
			r.stop()
			delete(sv.subscribers, name)
			sv.board.Runs(name, false)
		}
	}
	sv.host.count.Store(int64(len(wanted)))
	for name, def := range wanted {
		if sv.subscribers[name] == nil {
			sv.board.Runs(name, true)
			sv.subscribers[name] = startRole(ctx, def, func(ctx context.Context) { sv.host.runSubscriber(ctx, def) })
		}
	}
	sv.scheduler.stop()
	sv.scheduler = startRole(ctx, config.Subscriber{}, func(ctx context.Context) {
		var daily sync.WaitGroup
		daily.Go(func() { sv.verifyDaily(ctx, rev, wanted) })
		sv.keepSchedules(ctx, rev)
		daily.Wait()
	})
}

// isUninstalled reports whether the site has left the store. Its Schedules are deleted next, and must not be made again.
func (sv *supervisor) isUninstalled(ctx context.Context, rev store.Revision) bool {
	_, err := sv.site.Store.FindSite(ctx, rev.Definitions)
	return errors.Is(err, store.ErrNotApplied)
}

// keepSchedules makes a revision's Schedules. It makes them again if Temporal loses its data, and while
// they lack their search attributes.
func (sv *supervisor) keepSchedules(ctx context.Context, rev store.Revision) {
	wanted := schedulesOf(sv.site.Store, rev, verifiableIn(ctx, sv.site, rev))
	inPlace := false
	rounds := 0 // the first may have relied on a listing from before the last revision's changes
	sv.board.Repeat(ctx, health.Process, "schedules", func(ctx context.Context) (err error) {
		due := !inPlace || rounds < 2 || len(wanted) > 0 && sv.temporal.lacksSchedule(ctx, wanted[0].action.ID)
		if due && !sv.isUninstalled(ctx, rev) {
			inPlace, err = sv.temporal.setSchedules(ctx, schedulePrefix(sv.site.Store, rev), wanted)
			rounds++
		}
		if err != nil {
			return err
		}
		sleep.For(ctx, schedulePoll)
		return nil
	})
}
