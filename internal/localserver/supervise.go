package localserver

import (
	"context"
	"log/slog"
	"time"

	"github.com/tidings/tidings/internal/sleep"
)

// Supervise restarts each server that has died, until the context ends.
func Supervise(ctx context.Context, servers []*Process) {
	for {
		if err := sleep.For(ctx, time.Second); err != nil {
			return
		}
		for _, p := range servers {
			if p.PID() == 0 {
				slog.WarnContext(ctx, "restarting a server that has ended", "server", p.name, "log", p.path("log"))
				if err := p.Restart(ctx); err != nil && ctx.Err() == nil {
					slog.ErrorContext(ctx, "cannot restart a server", "server", p.name, "error", err)
				}
			}
		}
	}
}
