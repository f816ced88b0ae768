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
)

func (a *app) events() *cobra.Command {
	cmd := &cobra.Command{
		Use: "events", Short: "List or cancel scheduled events, or count those sent", Args: cobra.NoArgs,
		Example: "  tidings events list --scope 5101/07\n  tidings events count",
		RunE:    func(*cobra.Command, []string) error { return usage("say events list, events cancel or events count") },
	}
	var scope string
	var asJSON bool
	cmd.PersistentFlags().StringVar(&scope, "scope", "", "only this scope and those below it")
	cmd.PersistentFlags().BoolVar(&asJSON, "json", false, "print JSON")
	within := func(do func(context.Context, *site.Site, wire.Scope, []string) error) action {
		return a.onSite(site.Open, func(ctx context.Context, s *site.Site, args []string) error {
			parsed, err := wire.ParseScope(scope)
			if err != nil {
				return usage("--scope: %v", err)
			}
			if s.Hub != nil { // gives a running hub a moment to take in what was just emitted
				brief, stop := context.WithTimeout(ctx, 2*time.Second)
				_, _ = s.Hub.Barrier(brief, nil)
				stop()
			}
			return do(ctx, s, parsed, args)
		})
	}

	var limit int
	list := &cobra.Command{
		Use: "list", Short: "List the events that wait, soonest first", Args: cobra.NoArgs, Example: "  tidings events list --scope 5101/07",
		RunE: within(func(ctx context.Context, s *site.Site, scope wire.Scope, _ []string) error {
			if limit < 1 {
				return usage("--limit must be at least 1")
			}
			held, err := s.Store.Events().Waiting(ctx, scope, limit+1)
			if len(held) > limit {
				held = held[:limit]
				a.tell("More events wait; raise --limit, or narrow --scope")
			}
			if err == nil && asJSON {
				return sayJSON(a, held)
			}
			for _, e := range held {
				a.say("%s  due %s  %s/%s  %s", e.ID, when(e.DueAt), e.Entity, e.Scope, plain(e.Data))
			}
			return err
		}),
	}
	list.Flags().IntVar(&limit, "limit", 1000, "list at most this many")

	cancel := &cobra.Command{
		Use: "cancel ID...", Short: "Cancel events that are not yet due", Args: cobra.MinimumNArgs(1),
		Example: "  tidings events cancel 0b0e9a52-6f0e-4c55-9d0c-5e1f0c1a7b42",
		RunE: within(func(ctx context.Context, s *site.Site, scope wire.Scope, ids []string) (failures error) {
			for _, id := range ids {
				err := s.CancelEvent(ctx, scope, strings.ToLower(id))
				if errors.Is(err, wire.ErrNotFound) {
					err = fmt.Errorf("no event %s waits: it has gone out, or the hub is not running and has yet to see it; see tidings events list", id)
				}
				if failures = errors.Join(failures, err); err == nil {
					a.say("Cancelled %s.", id)
				}
			}
			return failures
		}),
	}

	span := config.Duration(24 * time.Hour)
	counts := &cobra.Command{
		Use: "count", Short: "Count events by hour, entity, channel and outcome", Args: cobra.NoArgs, Example: "  tidings events count --last 7d",
		RunE: within(func(ctx context.Context, s *site.Site, scope wire.Scope, _ []string) error {
			counts, err := s.Store.Events().Counts(ctx, scope, time.Now().Add(-time.Duration(span)))
			if err == nil && asJSON {
				return sayJSON(a, counts)
			}
			for _, c := range counts {
				a.say("%s  %s  %s  %s  %d", c.Hour.Local().Format("2006-01-02 15:04"), c.Entity, c.Channel, c.Outcome, c.Events)
			}
			return err
		}),
	}
	counts.Flags().TextVar(&span, "last", span, "how far back to count: a `span` such as 12h or 7d")
	cmd.AddCommand(list, cancel, counts)
	return cmd
}
