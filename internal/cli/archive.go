package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/workers"
)

func (a *app) archive() *cobra.Command {
	return &cobra.Command{
		Use: "archive", Short: "Move every notified change to the archive, and prune the log", Args: cobra.NoArgs,
		Example: "  tidings archive",
		RunE: a.onEachSite(func(ctx context.Context, a *app, s *site.Site, _ []string) error {
			if s.Hub == nil && a.oneOfSeveral {
				return nil
			}
			t, err := workers.NewTemporal(s.File)
			if err != nil {
				return err
			}
			defer t.Close()
			stop := a.showProgress(ctx, s, "archiving")
			r, err := t.Archive(ctx, s)
			stop()
			if err != nil {
				return err
			}
			a.say("Archived %s. Pruned %s of the log, %s and %s.", count(r.Moved, "change"),
				count(r.Pruned.Log, "row"), count(r.Pruned.Tombstones, "tombstone"), count(r.Pruned.Changes, "archived change"))
			return nil
		}),
	}
}
