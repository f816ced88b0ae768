package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/store"
)

func (a *app) status() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "status", Short: "Show backlog, lag, parked records and the reason for any stall", Args: cobra.NoArgs,
		Example: "  tidings status\n  tidings status --json",
		RunE: a.onSite(site.Open, func(ctx context.Context, s *site.Site, _ []string) error {
			current, err := status.Read(ctx, s)
			switch {
			case err != nil:
				return err
			case asJSON:
				return sayJSON(a, current)
			}
			printStatus(a.say, current)
			return nil
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printStatus(say func(string, ...any), current status.Status) {
	say("revision %d, processes running: %d", current.Revision, len(current.Processes))
	stalls := func(a status.Activity) {
		if !a.Running && a.State != status.Paused {
			say("  no process runs it; %v", status.ErrNotRunning)
		}
		for _, reason := range a.Stalls {
			say("  stall: %s", printable(reason))
		}
	}
	if h := current.Hub; h != nil {
		say("hub %s: %s; batch %d, backlog %d, lag %.1f s, unpublished batches %d", h.Name, h.State, h.Batch, h.Backlog, h.LagSeconds,
			h.Unpublished)
		stalls(h.Activity)
		for _, e := range h.Entities {
			if e.Paused {
				say("  %s: paused, %s put off", e.Name, count(e.Deferred, "change"))
			} else if e.Loading || e.Deferred > 0 {
				say("  %s", loadProgress(e))
			}
			if e.Problems > 0 {
				say("  %s: %s cannot be published", e.Name, count(e.Problems, "record"))
			}
		}
		for _, p := range h.Problems {
			say("    %s %s: %s", p.Entity, printable(p.Key), p.Reason)
		}
		for _, text := range h.Drift {
			say("  drift: %s", printable(text))
		}
		if h.Archive != nil {
			say("  archive in the source: %s, %s", formatSize(h.Archive.Bytes), retention(h.Archive.Keep))
		}
	}
	for _, sub := range current.Subscribers {
		say("subscriber %s: %s; batch %d, lag %.1f s, parked %d, skipped messages %d", sub.Name, sub.State, sub.Batch, sub.LagSeconds,
			sub.Parked, sub.Skipped)
		stalls(sub.Activity)
		if sub.Parked > 0 {
			say("  see why with: tidings parked list")
		}
	}
	printConsumers(say, current.Consumers)
}

func retention(keep config.Duration) string {
	if keep == 0 {
		return "kept for ever; bound it with archive.keep_changes"
	}
	return "kept for " + keep.String()
}

// consumersListed is how many consumers get a line each. If there are more, only those furthest behind do.
const consumersListed = 20

func printConsumers(say func(string, ...any), consumers []status.ConsumerStatus) {
	if len(consumers) > consumersListed {
		consumers = summarizeConsumers(say, consumers)
	}
	for _, c := range consumers {
		if c.State == status.Unseen {
			say("grant %s: %s", c.Grant, c.State)
			continue
		}
		say("grant %s, consumer %s: %s; batch %d, lag %.1f s, parked %d, seen %s ago",
			c.Grant, printable(c.Name), c.State, c.Batch, c.LagSeconds, c.Parked, time.Since(c.SeenAt).Round(time.Second))
	}
}

// summarizeConsumers counts the consumers by state, and returns the worst.
func summarizeConsumers(say func(string, ...any), consumers []status.ConsumerStatus) (worst []status.ConsumerStatus) {
	states := map[status.State]int{}
	parked := 0
	for _, c := range consumers {
		states[c.State]++
		parked += c.Parked
		if c.Parked > 0 || c.State != status.UpToDate && c.State != status.Unseen {
			worst = append(worst, c)
		}
	}
	var counts []string
	for _, state := range []status.State{status.UpToDate, status.Behind, status.Loading, status.Silent, status.Unseen} {
		if states[state] > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", states[state], state))
		}
	}
	say("%d consumers: %s; parked %d; list them all with --json", len(consumers), strings.Join(counts, ", "), parked)
	slices.SortStableFunc(worst, func(a, b status.ConsumerStatus) int {
		return cmp.Or(cmp.Compare(b.LagSeconds, a.LagSeconds), cmp.Compare(b.Parked, a.Parked))
	})
	return worst[:min(len(worst), consumersListed)]
}

func loadProgress(e store.EntityState) string {
	if !e.Loading {
		return fmt.Sprintf("%s: %s put off to later batches", e.Name, count(e.Deferred, "change"))
	}
	return fmt.Sprintf("%s: loading, %d of about %d read", e.Name, e.Loaded, max(e.Total, e.Loaded))
}
