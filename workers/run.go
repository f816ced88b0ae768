package workers

import (
	"context"
	"log/slog"
	"time"

	"go.uber.org/fx"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/site"
)

// stopTimeout bounds a shutdown. Work that it cuts off is taken up again by the next process.
const stopTimeout = 4 * time.Second

// spareConnections lets twenty hubs, their targets and the store share a PostgreSQL server that allows 100 connections.
// One hub with a subscriber never needs as many.
const spareConnections = 18

// Options choose what a process runs.
type Options struct {
	Hub    string // the one site to run; empty for every site of the installation
	Only   string // "hub" or a subscriber's name; empty for everything
	Listen string // in place of the file's addresses
}

func (o Options) includes(role string) bool { return o.Only == "" || o.Only == role }

// Run runs the sites of a file's installation, and follows their revisions, until the context ends. It waits for servers
// that are out of reach, and fails only on what an operator must fix.
func Run(ctx context.Context, file *config.File, o Options) error {
	tuneGC()
	pgdb.LimitSpares(spareConnections)
	in, listens, err := openInstallation(ctx, file, o)
	if in == nil {
		return err
	}
	return runApp(ctx, fx.New(assemble(in, o, listens), fx.NopLogger))
}

// assemble returns a process's graph. Its parts stop in the reverse of this order.
func assemble(in *site.Installation, o Options, listens listening) fx.Option {
	return fx.Options(
		fx.Supply(in, in.File, o, listens),
		fx.Provide(NewTemporal, newRunner),
		telemetryModule, consoleModule,
		fx.Invoke(func(lc fx.Lifecycle, t *Temporal) {
			lc.Append(fx.StopHook(in.Close))
			lc.Append(fx.StopHook(t.Close))
		}, runSites, serve),
	)
}

// runSites starts the sites before the process listens, so that a command finds them from then on.
func runSites(lc fx.Lifecycle, r *runner) {
	var running *role
	lc.Append(fx.StartStopHook(func(ctx context.Context) {
		running = startRole(context.WithoutCancel(ctx), config.Subscriber{}, r.run)
		select {
		case <-r.started:
		case <-time.After(callTimeout): // one site must not keep the others from being served
		}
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
