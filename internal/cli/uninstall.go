package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/workers"
)

func (a *app) uninstall() *cobra.Command {
	return &cobra.Command{
		Use: "uninstall", Short: "Remove what apply put in the source and the store", Args: cobra.NoArgs,
		Long: "Uninstall removes the triggers, any slot and publication, the work and archive tables, one hub's part of the store,\n" +
			"and its Schedules. Targets keep their rows. Of several hubs it removes the one that --hub names.",
		Example: "  tidings uninstall -c tidings.yaml\n  tidings uninstall --hub east",
		RunE: a.onOnlySite(drafted, func(ctx context.Context, s *site.Site, _ []string) error {
			if err := admin.Uninstall(ctx, s); err != nil {
				return err
			}
			a.say("Uninstalled.")
			if s.Revision.Number == 0 {
				return nil
			}
			if err := removeSchedules(ctx, s); err != nil {
				a.tell("warning: the Schedules remain, so delete them in Temporal's UI: %v", err)
			}
			return nil
		}),
	}
}

func removeSchedules(ctx context.Context, s *site.Site) error {
	return withTemporal(s.File, func(t *workers.Temporal) error { return t.Unschedule(ctx, s) })
}
