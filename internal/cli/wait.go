package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/health"
	"github.com/tidings/tidings/internal/site"
)

const progressInterval = 3 * time.Second

func (a *app) wait() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "wait [SUBSCRIBER...]", Short: "Return once the subscribers have all that was committed before the call",
		Example: "  tidings wait --timeout 10m",
		RunE: a.onSite(site.Open, func(ctx context.Context, s *site.Site, names []string) error {
			subscribers, err := s.Subscribers(names...)
			if err != nil {
				return err
			}
			return a.patiently(ctx, s, timeout, func(ctx context.Context) error { return s.Wait(ctx, subscribers) })
		}),
	}
	cmd.Flags().DurationVar(&timeout, "timeout", time.Minute, "give up after this long; 0 for never")
	return cmd
}

func (a *app) resync() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "resync [ENTITY...]", Short: "Read the source again, and publish what differs",
		Example: "  tidings resync\n  tidings resync student",
		RunE: a.onSite(site.Open, func(ctx context.Context, s *site.Site, entities []string) error {
			if err := s.NeedHub(); err != nil {
				return err
			}
			_, catalog, err := s.Hub.Current(ctx)
			for i := 0; i < len(entities) && err == nil; i++ {
				if _, unknown := catalog.Entity(entities[i]); unknown != nil {
					err = usage("%v", unknown)
				}
			}
			if err == nil {
				err = s.NeedRunning(ctx, health.Hub)
			}
			if err == nil {
				err = a.patiently(ctx, s, timeout, func(ctx context.Context) error { return s.Resync(ctx, entities) })
			}
			if err == nil {
				a.say("What differed is published.")
			}
			return err
		}),
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "stop waiting after this long, which leaves the resync running; 0 for never")
	return cmd
}

// patiently shows the progress of loads while it waits, and the status if the time runs out.
func (a *app) patiently(ctx context.Context, s *site.Site, timeout time.Duration, wait func(context.Context) error) error {
	waiting, stop := context.WithCancelCause(ctx)
	if timeout > 0 {
		defer time.AfterFunc(timeout, func() { stop(fmt.Errorf("gave up after %s", timeout)) }).Stop()
	}
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		for health.Pause(waiting, progressInterval); waiting.Err() == nil; health.Pause(waiting, progressInterval) {
			a.showProgress(waiting, s)
		}
	}()
	err := wait(waiting)
	stop(nil)
	if <-shown; err != nil && ctx.Err() == nil {
		if status, err := s.Status(ctx); err == nil {
			printStatus(a.tell, status)
		}
	}
	return err
}

// showProgress says nothing when the store fails, as the wait itself will.
func (a *app) showProgress(ctx context.Context, s *site.Site) {
	states, _ := s.Store.EntityStates(ctx)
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
	reports, _ := health.Reports(ctx, s.Store)
	for _, r := range reports {
		for _, stall := range r.Stalls {
			a.tell("%s is stalled: %s", stall.Role, plain(stall.Reason))
		}
	}
}
