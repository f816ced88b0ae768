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
			"and its Schedules. Targets keep their rows. Of several hubs it removes the one that --hub names.\n" +
			"The console's accounts and audit trail go with the last hub, unless that is a task which the file lacks.",
		Example: "  tidings uninstall -c tidings.yaml\n  tidings uninstall --hub east",
		RunE: a.onSelection(func(ctx context.Context, sel selection, _ []string) error {
			ref, err := onlySite(sel.sites)
			if err != nil {
				return err
			}
			if ref.part == nil && a.hub == "" {
				return usage("%s lacks %s; to remove it, run: tidings uninstall --hub %s", a.path, ref.title(), siteNames(sel.sites))
			}
			return sel.withSite(ctx, ref, drafted, func(s *site.Site) error { return a.uninstallSite(ctx, ref, s) })
		}),
	}
}

// uninstallSite keeps the accounts and the audit trail when it removes a site that the file lacks, as the console does.
func (a *app) uninstallSite(ctx context.Context, ref siteRef, s *site.Site) (err error) {
	if ref.part == nil {
		err = admin.Remove(ctx, s, false)
	} else {
		err = admin.Uninstall(ctx, s)
	}
	if err != nil {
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
}

func removeSchedules(ctx context.Context, s *site.Site) error {
	return withTemporal(s.File, func(t *workers.Temporal) error { return t.Unschedule(ctx, s) })
}
