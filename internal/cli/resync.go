package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/site/status"
)

func (a *app) resync() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "resync [ENTITY...]", Short: "Read the source again, and publish what differs",
		Example: "  tidings resync\n  tidings resync student",
		RunE: a.onSiteOf(allArgs(kindEntity), applied, func(ctx context.Context, s *site.Site, entities []string) error {
			if err := s.NeedHub(); err != nil {
				return err
			}
			_, catalog, err := s.Hub.Current(ctx)
			if err != nil {
				return err
			}
			for _, name := range entities {
				if _, err := catalog.Entity(name); err != nil {
					return usage("%v", err)
				}
			}
			if err := status.NeedRunning(ctx, s, health.Hub); err != nil {
				return err
			}
			resync := func(ctx context.Context) error { return admin.Resync(ctx, s, entities) }
			if err := a.waitWithProgress(ctx, s, nil, timeout, resync); err != nil {
				return err
			}
			a.say("What differed is published.")
			return nil
		}),
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "stop waiting after this long, which leaves the resync running; 0 for never")
	return cmd
}
