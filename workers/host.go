package workers

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/worker"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/tidings/tidings/activities"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/subscriber"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/workflows"
)

const (
	// maxUncrowded is the most subscribers that each get a session at the broker, and a workflow for every step.
	maxUncrowded = 16

	// In a crowded host, idle subscribers look at their targets ten times a second between them.
	restPerSubscriber = 100 * time.Millisecond
	maxRest           = 2 * time.Minute

	startsPerSecond = 100 // of subscribers, each of which connects and compiles its rules
)

// host runs the subscribers that a process has of one site. They share its workers, so Temporal sees the same
// pollers however many there are.
type host struct {
	site     *site.Site
	temporal *Temporal
	board    *health.Board
	only     string // the one role that the process runs, if any

	count      atomic.Int64  // the subscribers that it should run
	needed     chan struct{} // closed once there is a subscriber
	markNeeded func()
	polling    chan struct{} // closed once the worker for Applies runs
	starts     *rate.Limiter

	applySlots *semaphore.Weighted
	groupSlots *semaphore.Weighted
	ungrouped  chan groupMember

	mu     sync.Mutex
	guests map[string]*guest
}

// guest is a subscriber while its host runs it.
type guest struct {
	*subscriber.Subscriber
	lifetime   context.Context
	activities sync.WaitGroup
	taken      chan int64 // gets the number of a step that this process has taken
}

func newHost(s *site.Site, t *Temporal, board *health.Board, only string) *host {
	h := &host{
		site: s, temporal: t, board: board, only: only, guests: map[string]*guest{},
		needed: make(chan struct{}), polling: make(chan struct{}), starts: rate.NewLimiter(startsPerSecond, maxUncrowded),
		applySlots: semaphore.NewWeighted(appliesAtOnce), groupSlots: semaphore.NewWeighted(maxGroup),
		ungrouped: make(chan groupMember, maxGroup),
	}
	h.markNeeded = sync.OnceFunc(func() { close(h.needed) })
	return h
}

func (h *host) queue() string { return applyQueue(h.site.Store, h.only) }

func (h *host) crowded() bool { return h.count.Load() > maxUncrowded }

// run polls Temporal from when there is a subscriber until the context ends.
func (h *host) run(ctx context.Context) {
	select {
	case <-h.needed:
	case <-ctx.Done():
		return
	}
	steps := &activities.Subscriber{Subscriber: h, Board: h.board}
	registerApply := func(w worker.Worker) {
		w.RegisterWorkflow(workflows.Apply)
		w.RegisterWorkflow(workflows.ApplyGroup)
		w.RegisterActivity(steps)
	}
	registerVerify := func(w worker.Worker) {
		w.RegisterWorkflow(workflows.Verify)
		w.RegisterActivity(steps)
	}
	var loops sync.WaitGroup
	defer loops.Wait()
	h.temporal.work(ctx, h.board, health.Process, h.queue(), registerApply, func() {
		close(h.polling)
		loops.Go(func() {
			h.temporal.work(ctx, h.board, health.Process, verifyQueue(h.site.Store), registerVerify, func() { <-ctx.Done() })
		})
		loops.Go(func() {
			if h.only == "" && sleep.For(ctx, leftoverDelay) == nil {
				h.endLeftovers(ctx)
			}
		})
		h.startGroups(ctx)
	})
}

// runSubscriber returns once the context has ended, and with it the subscriber's activities.
func (h *host) runSubscriber(ctx context.Context, def config.Subscriber) {
	h.markNeeded()
	var engine *writer.Engine
	opened := h.board.RetryUntilOK(ctx, def.Name, "target", func(context.Context) (err error) {
		engine, err = h.site.Engine(def)
		return err
	})
	if !opened {
		return
	}
	defer engine.Close()
	sub := &subscriber.Subscriber{Engine: engine, Site: h.site.Store, Broker: h.site.SubscriberBroker(), Board: h.board}
	if h.crowded() && def.Feed == "" {
		sub.Broker = nil // the feed is in this process, and wakes only those whom a batch concerns
		sub.Rest = h.rest
	}
	g, leave := h.admit(ctx, def.Name, sub)
	defer leave()
	select {
	case <-h.polling:
	case <-ctx.Done():
	}
	if sleep.For(ctx, h.starts.Reserve().Delay()) != nil {
		return
	}
	sub.Follow(ctx, func(ctx context.Context, hub string, job subscriber.Job) error { return h.runStep(ctx, g, hub, job) })
}

// rest varies, so that subscribers which started together drift apart.
func (h *host) rest() time.Duration {
	longest := min(time.Duration(h.count.Load())*restPerSubscriber, maxRest)
	return longest - rand.N(longest/4+1)
}

// admit lets activities find a subscriber. leave gives those that are running a moment to end, and then cancels them.
func (h *host) admit(ctx context.Context, name string, sub *subscriber.Subscriber) (g *guest, leave func()) {
	lifetime, cancel := context.WithCancel(context.WithoutCancel(ctx))
	g = &guest{Subscriber: sub, lifetime: lifetime, taken: make(chan int64, 1)}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.guests[name] = g
	return g, func() {
		h.mu.Lock()
		delete(h.guests, name)
		h.mu.Unlock()
		time.AfterFunc(workerOptions.WorkerStopTimeout, cancel)
		g.activities.Wait()
	}
}

// with calls use with a subscriber. It returns activities.ErrNotHere if the host does not run it, or stops it meanwhile.
func (h *host) with(ctx context.Context, name string, use func(context.Context, *guest) error) error {
	h.mu.Lock()
	g := h.guests[name]
	if g == nil {
		h.mu.Unlock()
		return activities.ErrNotHere
	}
	g.activities.Add(1)
	h.mu.Unlock()
	defer g.activities.Done()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(g.lifetime, cancel)
	defer stop()
	err := use(ctx, g)
	if err != nil && g.lifetime.Err() != nil {
		return activities.ErrNotHere
	}
	return err
}

// Do takes a subscriber's step. For one that is paused or gone it does nothing, which ends its Apply.
func (h *host) Do(ctx context.Context, job subscriber.Job) (outcome subscriber.Outcome, err error) {
	err = h.with(ctx, job.Subscriber, func(ctx context.Context, g *guest) (err error) {
		outcome, err = g.Do(ctx, job)
		if err != nil {
			return err
		}
		select {
		case g.taken <- job.Step:
		default: // the follower then learns it from Temporal
		}
		return nil
	})
	if errors.Is(err, activities.ErrNotHere) {
		return subscriber.Outcome{}, nil
	}
	return outcome, err
}

// Verify verifies a subscriber's target.
func (h *host) Verify(ctx context.Context, name, run string, options writer.VerifyOptions) (tally writer.Tally, err error) {
	err = h.with(ctx, name, func(ctx context.Context, g *guest) (err error) {
		tally, err = g.Verify(ctx, run, options)
		return err
	})
	return tally, err
}
