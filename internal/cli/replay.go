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
