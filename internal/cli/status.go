package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
)

func (a *app) status() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "status", Short: "Show backlog, lag, parked records and the reason for any stall", Args: cobra.NoArgs,
		Example: "  tidings status\n  tidings status --json",
		RunE: a.onSite(site.Open, func(ctx context.Context, s *site.Site, _ []string) error {
			status, err := s.Status(ctx)
			switch {
			case err != nil:
				return err
			case asJSON:
				return sayJSON(a, status)
			}
			printStatus(a.say, status)
			return nil
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printStatus(say func(string, ...any), status site.Status) {
	say("revision %d, processes running: %d", status.Revision, len(status.Processes))
	stalls := func(a site.Activity) {
		if !a.Running {
			say("  no process runs it; %v", site.ErrNotRunning)
		}
		for _, reason := range a.Stalls {
			say("  stall: %s", plain(reason))
		}
	}
	if h := status.Hub; h != nil {
		say("hub %s: %s; batch %d, backlog %d, lag %.1f s, unpublished batches %d", h.Name, h.State, h.Batch, h.Backlog, h.LagSeconds, h.Unpublished)
		stalls(h.Activity)
		for _, e := range h.Entities {
			if e.Loading || e.Deferred > 0 {
				say("  %s", loadProgress(e))
			}
			if e.Problems > 0 {
				say("  %s: %s cannot be published", e.Name, count(e.Problems, "record"))
			}
		}
		for _, p := range h.Problems {
			say("    %s %s: %s", p.Entity, plain(p.Key), p.Reason)
		}
		for _, text := range h.Drift {
			say("  drift: %s", text)
		}
	}
	for _, sub := range status.Subscribers {
		say("subscriber %s: %s; batch %d, lag %.1f s, parked %d, skipped messages %d", sub.Name, sub.State, sub.Batch, sub.LagSeconds, sub.Parked, sub.Skipped)
		if stalls(sub.Activity); sub.Parked > 0 {
			say("  see why with: tidings parked list")
		}
	}
}

func loadProgress(e store.EntityState) string {
	if !e.Loading {
		return fmt.Sprintf("%s: %s put off to later batches", e.Name, count(e.Deferred, "change"))
	}
	return fmt.Sprintf("%s: loading, %d of about %d read", e.Name, e.Loaded, max(e.Total, e.Loaded))
}
