package workers

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"go.uber.org/fx"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/store/keyfile"
)

// stopTimeout bounds a shutdown. Work that it cuts off is taken up again by the next process.
const stopTimeout = 4 * time.Second

// Options choose what a process runs.
type Options struct {
	Only   string // "hub" or a subscriber's name; empty for everything
	Listen string // in place of the file's addresses
}

func (o Options) includes(role string) bool { return o.Only == "" || o.Only == role }

// Run runs a file's latest revision, and each later one, until the context ends. It waits for servers
// that are out of reach, and fails only on what an operator must fix.
func Run(ctx context.Context, file *config.File, o Options) error {
	tuneGC()
	board := health.NewBoard()
	board.RunsOnly(o.Only)
	for ctx.Err() == nil {
		s, err := openSite(ctx, file, board, o)
		if s == nil {
			return err
		}
		_ = board.Post(ctx, s.Store) // so that its roles show as starting, even to its own console; repeated anyway
		running, reopen := context.WithCancel(ctx)
		err = runApp(running, fx.New(assemble(s, board, o, reopen), fx.NopLogger))
		reopen()
		if err != nil {
			return err
		}
	}
	return nil
}

// assemble returns a process's graph. Its parts stop in the reverse of this order.
func assemble(s *site.Site, board *health.Board, o Options, cancel context.CancelFunc) fx.Option {
	return fx.Options(
		fx.Supply(s, board, o, reopen(cancel)),
		fx.Provide(func(s *site.Site) *config.File { return s.File }, NewTemporal, newSupervisor),
		telemetryModule, consoleModule,
		fx.Invoke(func(lc fx.Lifecycle, s *site.Site, t *Temporal) {
			lc.Append(fx.StopHook(s.Close))
			lc.Append(fx.StopHook(t.Close))
		}, supervise, serve),
	)
}

func supervise(lc fx.Lifecycle, sv *supervisor) {
	var running *role
	lc.Append(fx.StartStopHook(func(ctx context.Context) {
		_ = sv.board.Post(ctx, sv.site.Store) // so that a command finds the process once it listens; repeated anyway
		running = startRole(context.WithoutCancel(ctx), config.Subscriber{}, sv.run)
	}, func() { running.stop() }))
}

func runApp(ctx context.Context, app *fx.App) error {
	if err := app.Start(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	<-ctx.Done()
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	if err := app.Stop(stopping); err != nil {
		slog.Warn("stopped without waiting for a server that does not answer", "error", err)
	}
	return nil
}

// fatalErrors are those of opening a site that only an operator can fix.
var fatalErrors = []error{store.ErrNotApplied, store.ErrTooOld, store.ErrTooNew, store.ErrNoKey, keyfile.ErrUnusable}

// openSite returns no site and no error if the context ends first.
func openSite(ctx context.Context, file *config.File, board *health.Board, o Options) (s *site.Site, fatal error) {
	board.RetryUntilOK(ctx, health.Process, "store", func(ctx context.Context) (err error) {
		s, err = site.Open(ctx, file, Engines)
		if slices.ContainsFunc(fatalErrors, func(target error) bool { return errors.Is(err, target) }) {
			fatal = err
			return nil
		}
		return err
	})
	switch {
	case s == nil || o.Only == "":
		return s, fatal
	case o.Only == health.Hub:
		fatal = s.NeedHub()
	default:
		_, fatal = s.Subscribers(o.Only)
	}
	if fatal != nil {
		s.Close()
		return nil, fatal
	}
	return s, nil
}
