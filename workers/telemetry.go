package workers

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"go.uber.org/fx"

	"github.com/tidings/tidings/internal/monitoring/telemetry"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/status"
)

const flushTimeout = time.Second

type metricsHandler http.Handler

var telemetryModule = fx.Options(fx.Provide(newMetrics), fx.Invoke(exportTraces))

func newMetrics(lc fx.Lifecycle, s *site.Site) metricsHandler {
	ctx, stop := context.WithCancel(context.Background())
	lc.Append(fx.StopHook(stop))
	return telemetry.Metrics(ctx, s.Store.Name, func(ctx context.Context) (status.Status, error) {
		current, err := s.Current(ctx)
		if err != nil {
			return status.Status{}, err
		}
		return status.Read(ctx, current)
	})
}

// exportTraces never fails, as the OTEL_ variables may be meant for other programs on the machine.
func exportTraces(lc fx.Lifecycle) {
	flush := func(context.Context) {}
	lc.Append(fx.StartStopHook(func(ctx context.Context) {
		if stop, err := telemetry.StartTracing(ctx); err != nil {
			slog.Warn("running without traces", "reason", err)
		} else {
			flush = stop
		}
	}, func(ctx context.Context) {
		ctx, stop := context.WithTimeout(ctx, flushTimeout)
		defer stop()
		flush(ctx)
	}))
}
