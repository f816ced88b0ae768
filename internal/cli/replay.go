package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/workers"
)

func (a *app) replay() *cobra.Command {
	return &cobra.Command{
		Use: "replay BATCH", Short: "Publish a batch from the log again", Args: cobra.ExactArgs(1),
		Example: "  tidings replay 42\n  tctl workflow start --taskqueue tidings-edu --workflow_type Replay --input '{\"batch\":42}'",
		RunE: a.onOnlySite(applied, func(ctx context.Context, s *site.Site, args []string) error {
			batch, err := strconv.ParseInt(args[0], 10, 64)
			if err != nil {
				return usage("%q is not a batch's number; tidings status shows the latest", args[0])
			}
			t, err := workers.NewTemporal(s.File)
			if err != nil {
				return err
			}
			defer t.Close()
			stop := a.showProgress(ctx, s, "publishing")
			sent, err := t.Replay(ctx, s, batch)
			stop()
			if err != nil {
				return err
			}
			a.say("Published %s of batch %d again.", count(sent.Messages, "message"), batch)
			return nil
		}),
	}
}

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
