package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/status"
)

func (a *app) wait() *cobra.Command {
	var timeout time.Duration
	var options status.WaitOptions
	cmd := &cobra.Command{
		Use: "wait [SUBSCRIBER...]", Short: "Return once the subscribers have all that was committed before the call",
		Long: `Return once the subscribers have all that was committed before the call.

It fails at once if a record is parked or cannot be published, an entity is paused, or the last verify left differences.
It waits out other trouble, such as a stalled entity or a missing table, and names the cause when the time is up.`,
		Example: "  tidings wait --timeout 10m",
		RunE: a.onEachSite(func(ctx context.Context, a *app, s *site.Site, names []string) error {
			subscribers, err := s.Subscribers(names...)
			if err != nil {
				return err
			}
			if s.Hub == nil && len(subscribers) == 0 { // all are promoted
				return nil
			}
			wait := func(ctx context.Context) error { return status.Wait(ctx, s, subscribers, options) }
			return a.waitWithProgress(ctx, s, subscribers, timeout, wait)
		}),
	}
	cmd.Flags().DurationVar(&timeout, "timeout", time.Minute, "give up after this long; 0 for never")
	cmd.Flags().BoolVar(&options.AllowParked, "allow-parked", false, "succeed even if records are parked")
	return cmd
}
