package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
)

// eventFlags are the flags that every events command has.
type eventFlags struct {
	scope  string
	asJSON bool
}

func (a *app) events() *cobra.Command {
	cmd := &cobra.Command{
		Use: "events", Short: "List or cancel scheduled events, or count those sent", Args: cobra.NoArgs,
		Example: "  tidings events list --scope 5101/07\n  tidings events count",
		RunE:    func(*cobra.Command, []string) error { return usage("say events list, events cancel or events count") },
	}
	flags := new(eventFlags)
	cmd.PersistentFlags().StringVar(&flags.scope, "scope", "", "only this scope and those below it")
	cmd.PersistentFlags().BoolVar(&flags.asJSON, "json", false, "print JSON")
	cmd.AddCommand(a.eventsList(flags), a.eventsCancel(flags), a.eventsCount(flags))
	return cmd
}

// onEvents is onOnlySite for an events command: it parses --scope, and gives a running hub a moment to read what was just emitted.
func (a *app) onEvents(flags *eventFlags, do func(context.Context, *site.Site, wire.Scope, []string) error) action {
	return a.onOnlySite(applied, func(ctx context.Context, s *site.Site, args []string) error {
		scope, err := wire.ParseScope(flags.scope)
		if err != nil {
			return usage("--scope: %v", err)
		}
		if s.Hub != nil {
			brief, stop := context.WithTimeout(ctx, 2*time.Second)
			_, _ = s.Hub.Barrier(brief, nil) // the command also works while the hub is stopped
			stop()
		}
		return do(ctx, s, scope, args)
	})
}

func (a *app) eventsList(flags *eventFlags) *cobra.Command {
	var limit int
	cmd := &cobra.Command{
		Use: "list", Short: "List the events that wait, soonest first", Args: cobra.NoArgs,
		Example: "  tidings events list --scope 5101/07",
		RunE: a.onEvents(flags, func(ctx context.Context, s *site.Site, scope wire.Scope, _ []string) error {
			if limit < 1 {
				return usage("--limit must be at least 1")
			}
			waiting, err := s.Store.Events().Waiting(ctx, scope, limit+1)
			if err != nil {
				return err
			}
			if len(waiting) > limit {
				waiting = waiting[:limit]
				a.tell("More events wait; raise --limit, or narrow --scope")
			}
			if flags.asJSON {
				return sayJSON(a, waiting)
			}
			for _, e := range waiting {
				a.say("%s  due %s  %s/%s  %s", e.ID, formatTime(e.DueAt), e.Entity, e.Scope, printable(e.Data))
			}
			return nil
		}),
	}
	cmd.Flags().IntVar(&limit, "limit", 1000, "list at most this many")
	return cmd
}

func (a *app) eventsCancel(flags *eventFlags) *cobra.Command {
	return &cobra.Command{
		Use: "cancel ID...", Short: "Cancel events that are not yet due", Args: cobra.MinimumNArgs(1),
		Example: "  tidings events cancel 0b0e9a52-6f0e-4c55-9d0c-5e1f0c1a7b42",
		RunE: a.onEvents(flags, func(ctx context.Context, s *site.Site, scope wire.Scope, ids []string) error {
			var failures []error
			for _, id := range ids {
				err := s.CancelEvent(ctx, scope, strings.ToLower(id))
				if errors.Is(err, wire.ErrNotFound) {
					err = fmt.Errorf("no event %s waits: it has gone out, or the hub is not running and has yet to see it; "+
						"see tidings events list", id)
				}
				if err != nil {
					failures = append(failures, err)
					continue
				}
				a.say("Cancelled %s.", id)
			}
			return errors.Join(failures...)
		}),
	}
}

func (a *app) eventsCount(flags *eventFlags) *cobra.Command {
	last := config.Duration(24 * time.Hour)
	cmd := &cobra.Command{
		Use: "count", Short: "Count events by hour, entity, channel and outcome", Args: cobra.NoArgs,
		Example: "  tidings events count --last 7d",
		RunE: a.onEvents(flags, func(ctx context.Context, s *site.Site, scope wire.Scope, _ []string) error {
			if counted := store.CountedScope(scope); counted != scope {
				return usage("events are counted for scopes of up to three levels; use --scope %s, which includes %s", counted, scope)
			}
			counts, err := s.Store.Events().Counts(ctx, scope, time.Now().Add(-time.Duration(last)))
			if err != nil {
				return err
			}
			if flags.asJSON {
				return sayJSON(a, counts)
			}
			for _, c := range counts {
				hour := c.Hour.Local().Format("2006-01-02 15:04")
				a.say("%s  %s  %s  %s  %d events", hour, c.Entity, c.Channel, c.Outcome, c.Events)
			}
			return nil
		}),
	}
	cmd.Flags().TextVar(&last, "last", last, "how far back to count: a `duration` such as 12h or 7d")
	return cmd
}
