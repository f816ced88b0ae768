package workers

import (
	"context"
	"log/slog"
	"time"

	"go.uber.org/fx"

	"github.com/tidings/tidings/internal/monitoring/telemetry"
)

const flushTimeout = time.Second

var telemetryModule = fx.Options(fx.Provide(telemetry.NewMetrics), fx.Invoke(exportTraces))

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
