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
	cmd := &cobra.Command{
		Use: "wait [SUBSCRIBER...]", Short: "Return once the subscribers have all that was committed before the call",
		Example: "  tidings wait --timeout 10m",
		RunE: a.onSite(site.Open, func(ctx context.Context, s *site.Site, names []string) error {
			subscribers, err := s.Subscribers(names...)
			if err != nil {
				return err
			}
			if s.Hub == nil && len(subscribers) == 0 { // all are promoted
				return nil
			}
			return a.waitWithProgress(ctx, s, timeout, func(ctx context.Context) error { return status.Wait(ctx, s, subscribers) })
		}),
	}
	cmd.Flags().DurationVar(&timeout, "timeout", time.Minute, "give up after this long; 0 for never")
	return cmd
}
