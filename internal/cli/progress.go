package cli

import (
	"context"
	"fmt"
	"time"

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

// waitWithProgress shows the progress of loads while it waits, and the status if the time runs out.
func (a *app) waitWithProgress(ctx context.Context, s *site.Site, timeout time.Duration, wait func(context.Context) error) error {
	waiting, stop := context.WithCancelCause(ctx)
	if timeout > 0 {
		timer := time.AfterFunc(timeout, func() { stop(fmt.Errorf("gave up after %s", timeout)) })
		defer timer.Stop()
	}
	defer stop(nil)
	stopProgress := showPeriodically(waiting, func(ctx context.Context, passed time.Duration) {
		a.tell("still waiting after %s", passed)
		a.showLoads(ctx, s)
		a.showStalls(ctx, s)
	})
	err := wait(waiting)
	stopProgress()
	if err != nil && ctx.Err() == nil {
		if current, err := status.Read(ctx, s); err == nil {
			printStatus(a.tell, current)
		}
	}
	return err
}

// showLoads prints the progress of each load. It ignores a failure of the store, which the wait itself reports.
func (a *app) showLoads(ctx context.Context, s *site.Site) {
	states, _ := s.Store.Entities().States(ctx)
	waiting := 0
	for _, e := range states {
		if e.Loaded > 0 || e.Deferred > 0 {
			a.tell("%s", loadProgress(e))
		} else if e.Loading {
			waiting++
		}
	}
	if waiting > 0 {
		a.tell("entities yet to be read: %d", waiting)
	}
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
