package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/sleep"
)

const progressInterval = 3 * time.Second

// showPeriodically calls show every progressInterval with the time that has passed, until stop has returned.
func showPeriodically(ctx context.Context, show func(context.Context, time.Duration)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	start := time.Now()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			sleep.For(ctx, progressInterval)
			if ctx.Err() != nil {
				return
			}
			show(ctx, time.Since(start).Round(time.Second))
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// showProgress shows that a workflow is still under way, and any stalls, until stop has returned.
func (a *app) showProgress(ctx context.Context, s *site.Site, doing string) (stop func()) {
	return showPeriodically(ctx, func(ctx context.Context, passed time.Duration) {
		a.tell("still %s after %s", doing, passed)
		a.showStalls(ctx, s)
	})
}

// waitWithProgress shows what some subscribers, or given none the hub, are waiting for, until wait returns.
func (a *app) waitWithProgress(
	ctx context.Context, s *site.Site, subscribers []config.Subscriber, timeout time.Duration, wait func(context.Context) error,
) error {
	waiting, stop := context.WithCancelCause(ctx)
	if timeout > 0 {
		timer := time.AfterFunc(timeout, func() { stop(fmt.Errorf("gave up after %s", timeout)) })
		defer timer.Stop()
	}
	defer stop(nil)
	stopProgress := showPeriodically(waiting, func(ctx context.Context, passed time.Duration) {
		lines := status.Progress(ctx, s, subscribers)
		if ctx.Err() != nil {
			return
		}
		if len(lines) == 0 {
			a.tell("still waiting after %s", passed)
		}
		for _, line := range lines {
			a.tell("after %s, %s", passed, line)
		}
	})
	defer stopProgress()
	return wait(waiting)
}

func (a *app) showStalls(ctx context.Context, s *site.Site) {
	reports, err := health.Reports(ctx, s.Store)
	if err == nil && len(reports) == 0 {
		a.tell("no process runs this config; %v", status.ErrNotRunning)
	}
	for _, r := range reports {
		for _, stall := range r.Stalls {
			a.tell("%s is stalled: %s", stall.Role, printable(stall.Reason))
		}
	}
}
