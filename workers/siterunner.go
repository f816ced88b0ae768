package workers

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"go.uber.org/fx"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/store"
)

// siteRunner keeps one site running: it opens the site, and opens it again when its source changes.
type siteRunner struct {
	*role
	process   *runner
	name, uid string
	board     *health.Board
	changed   changes

	tried     chan struct{} // closed once the site runs, or has failed to open
	markTried func()

	open    atomic.Pointer[openSite] // nil while the site is closed
	tokens  atomic.Pointer[tokens]   // nil until it has been opened
	skipped atomic.Bool              // it lacks the one role that the process runs
}

// changes wakes a site whose desired state may have changed.
type changes chan struct{}

// openSite is a site from when it is opened until it is closed.
type openSite struct {
	site   *site.Site
	routes http.Handler
}

func newSiteRunner(process *runner, name, uid string) *siteRunner {
	sr := &siteRunner{
		process: process, name: name, uid: uid, board: health.NewBoard(), changed: make(changes, 1), tried: make(chan struct{}),
	}
	sr.markTried = sync.OnceFunc(func() { close(sr.tried) })
	sr.board.Site = name
	sr.board.RunsOnly(process.options.Only)
	return sr
}

func (sr *siteRunner) wake() {
	select {
	case sr.changed <- struct{}{}:
	default:
	}
}

// run returns once the context has ended and the site has stopped.
func (sr *siteRunner) run(ctx context.Context) {
	defer sr.markTried()
	stopMetrics := func() {}
	defer func() { stopMetrics() }()
	sr.board.Repeat(ctx, health.Process, "open", func(ctx context.Context) error {
		s, err := openChosen(ctx, sr.process.in, sr.name, sr.process.options)
		_, skipped := errors.AsType[notChosenError](err)
		sr.skipped.Store(skipped)
		stopMetrics()
		if skipped {
			sr.markTried()
			select {
			case <-sr.changed:
			case <-ctx.Done():
			}
			return nil
		}
		stopMetrics = sr.process.metrics.Add(ctx, sr.name, sr.readStatus) // one that cannot be opened has tidings_status_up 0
		if err != nil {
			sr.markTried()
			return err
		}
		sr.board.Note(ctx, health.Process, "open", nil)
		sr.tokens.Store(tokensOf(s.Revision))
		running, reopen := context.WithCancel(ctx)
		defer reopen()
		return runApp(running, fx.New(sr.assemble(s, reopen), fx.NopLogger))
	})
	if sr.process.current()[sr.name] != sr {
		slog.InfoContext(ctx, "stopped, as the site has left the store", "site", sr.name)
	}
}

// assemble returns a site's graph. Its parts stop in the reverse of this order.
func (sr *siteRunner) assemble(s *site.Site, cancel context.CancelFunc) fx.Option {
	return fx.Options(
		fx.Supply(s, sr.board, sr.process.options, sr.process.temporal, sr.changed, reopen(cancel)),
		fx.Supply(followed(func(rev store.Revision) { sr.tokens.Store(tokensOf(rev)) })),
		fx.Provide(newSupervisor),
		fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StopHook(s.Close)) }, supervise, sr.publish),
	)
}

func supervise(lc fx.Lifecycle, sv *supervisor) {
	var running *role
	lc.Append(fx.StartStopHook(func(ctx context.Context) {
		_ = sv.board.Post(ctx, sv.site.Store) // so that a command finds the process once it listens; repeated anyway
		running = startRole(context.WithoutCancel(ctx), config.Subscriber{}, sv.run)
	}, func() { running.stop() }))
}

// publish offers the site to the process's routes and metrics. Requests that are under way when it closes are cancelled.
func (sr *siteRunner) publish(lc fx.Lifecycle, s *site.Site) {
	lifetime, cancel := context.WithCancel(context.Background())
	applied := status.NewAppliedRoute(s)
	lc.Append(fx.StartStopHook(func() {
		sr.open.Store(&openSite{site: s, routes: within(lifetime, siteRoutes(s, applied))})
		sr.markTried()
	}, func() {
		sr.open.Store(nil)
		cancel()
		applied.Close()
	}))
}

var errClosed = errors.New("the site is not open")

func (sr *siteRunner) readStatus(ctx context.Context) (status.Status, error) {
	open := sr.open.Load()
	if open == nil {
		return status.Status{}, errClosed
	}
	return status.Read(ctx, open.site)
}
