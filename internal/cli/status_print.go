package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/store"
)

func printStatus(say func(string, ...any), current status.Status) {
	say("revision %d, processes running: %d", current.Revision, len(current.Processes))
	for _, r := range current.Reasons {
		say("  stall: %s", printable(r.Text))
	}
	printService(say, "Temporal", current.Temporal)
	printService(say, "broker", current.Broker)
	if current.Hub != nil {
		printHub(say, current.Hub)
	}
	for _, sub := range current.Subscribers {
		printSubscriber(say, sub)
	}
	printConsumers(say, current.Consumers)
}

func printService(say func(string, ...any), name string, s status.Service) {
	if s.State == status.Down {
		say("%s: down for %s; %s", name, age(s.Since), printable(s.Text))
	} else if s.State != "" {
		say("%s: %s", name, s.State)
	}
}

func age(t time.Time) time.Duration { return max(time.Since(t), 0).Round(time.Second) }

func printReasons(say func(string, ...any), a status.Activity) {
	if a.State == status.Stopped {
		say("  no process runs it; %v", status.ErrNotRunning)
	}
	for _, r := range a.Reasons {
		if slices.Contains(a.Stalls, r.String()) {
			say("  stall: %s", printable(r.String()))
		} else {
			say("  held up: %s", printable(r.String()))
		}
	}
}

// formatLag never shows a lag of 0 for an end that could not be asked.
func formatLag(a status.Activity) string {
	switch {
	case !a.Stale:
		return fmt.Sprintf("lag %.1f s", a.LagSeconds)
	case a.LagSeconds > 0:
		return fmt.Sprintf("lag at least %.1f s", a.LagSeconds)
	}
	return "lag unknown"
}

func printHub(say func(string, ...any), h *status.HubStatus) {
	backlog := strconv.Itoa(h.Backlog)
	if h.Stale && h.Backlog == 0 {
		backlog = "unknown"
	}
	say("hub %s: %s; batch %d, backlog %s, %s, unpublished batches %d", h.Name, h.State, h.Batch, backlog, formatLag(h.Activity),
		h.Unpublished)
	printReasons(say, h.Activity)
	for _, e := range h.Entities {
		if e.Paused {
			say("  %s: paused, %s put off", e.Name, count(e.Deferred, "change"))
		} else if e.Loading || e.Deferred > 0 {
			say("  %s", loadProgress(e))
		}
		if e.Problems > 0 {
			say("  %s: %s cannot be published", e.Name, count(e.Problems, "record"))
		}
		if e.Mended > 0 {
			say("  %s: the last audit mended %s that changed without capture", e.Name, count(e.Mended, "record"))
		}
	}
	for _, p := range h.Problems {
		say("    %s %s: %s", p.Entity, printable(p.Key), p.Reason)
	}
	for _, text := range h.Drift {
		say("  drift: %s", printable(text))
	}
	for _, text := range h.Tables {
		say("  %s", printable(text))
	}
	if h.Script != "" {
		say("-- For an administrator to run in the source:\n%s-- End of the script.", h.Script)
	}
	if h.SourceLog != nil {
		say("  the source's log: %s retained; its reader is %s", h.SourceLog.Retained(), h.SourceLog.Reader)
	}
	if h.Archive != nil {
		say("  archive in the source: %s, %s", formatSize(h.Archive.Bytes), retention(h.Archive.Keep))
	}
}

func printSubscriber(say func(string, ...any), sub status.SubscriberStatus) {
	if sub.KnownAt.IsZero() {
		say("subscriber %s: %s; its target has not answered yet", sub.Name, sub.State)
	} else {
		say("subscriber %s: %s; batch %d, %s, parked %d, skipped messages %d", sub.Name, sub.State, sub.Batch, formatLag(sub.Activity),
			sub.Parked, sub.Skipped)
	}
	printReasons(say, sub.Activity)
	if sub.Stale && !sub.KnownAt.IsZero() {
		say("  the batch and the parked count are from %s ago", age(sub.KnownAt))
	}
	if sub.Parked > 0 {
		say("  see why records are parked with: tidings parked list")
	}
	for _, note := range sub.Notes {
		say("  %s", printable(note.String()))
	}
	if sub.Differences > 0 {
		say("  the last verify left %s; run: tidings verify %s --repair (if you fixed the rows by hand, verify again)",
			count(sub.Differences, "difference"), sub.Name)
	}
	switch {
	case sub.VerifiedAt.IsZero():
		say("  not yet proven equal to the source")
	case sub.Foreign > 0:
		say("  proven equal to the source %s ago, apart from %s that tidings never wrote", age(sub.VerifiedAt), count(sub.Foreign, "row"))
	default:
		say("  proven equal to the source %s ago", age(sub.VerifiedAt))
	}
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
			c.Grant, printable(c.Name), c.State, c.Batch, c.LagSeconds, c.Parked, age(c.SeenAt))
		printReasons(say, status.Activity{Reasons: c.Reasons, Stalls: c.Stalls})
		if c.Differences > 0 {
			say("  its last verify left %s", count(c.Differences, "difference"))
		}
		if !c.VerifiedAt.IsZero() {
			say("  proven equal to the source %s ago", age(c.VerifiedAt))
		}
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
	for _, state := range []status.State{
		status.UpToDate, status.Behind, status.Loading, status.Different, status.Stalled, status.Unknown, status.Paused,
		status.Silent, status.Unseen,
	} {
		if states[state] > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", states[state], state))
		}
	}
	say("%d consumers: %s; parked %d; list them all with --json", len(consumers), strings.Join(counts, ", "), parked)
	slices.SortStableFunc(worst, func(a, b status.ConsumerStatus) int {
		return cmp.Or(cmp.Compare(len(b.Stalls), len(a.Stalls)), cmp.Compare(b.LagSeconds, a.LagSeconds), cmp.Compare(b.Parked, a.Parked))
	})
	return worst[:min(len(worst), consumersListed)]
}

func loadProgress(e store.EntityState) string {
	if !e.Loading {
		return fmt.Sprintf("%s: %s put off to later batches", e.Name, count(e.Deferred, "change"))
	}
	return fmt.Sprintf("%s: loading, %d of about %d read", e.Name, e.Loaded, max(e.Total, e.Loaded))
}
