package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

func (a *app) parked() *cobra.Command {
	cmd := &cobra.Command{
		Use: "parked", Short: "List or retry the records that a target refused", Args: cobra.NoArgs,
		Example: "  tidings parked list\n  tidings parked retry wuhou",
		RunE:    func(*cobra.Command, []string) error { return usage("say parked list, or parked retry") },
	}
	cmd.AddCommand(a.parkedList(), a.parkedRetry())
	return cmd
}

// eachEngine calls use for each named subscriber, or for all if none is named. It goes on to the others when one fails.
func eachEngine(s *site.Site, names []string, use func(*writer.Engine) error) error {
	subscribers, err := s.Subscribers(names...)
	for _, def := range subscribers {
		if failure := s.With(def, use); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", def.Name, failure))
		}
	}
	return err
}

func (a *app) parkedList() *cobra.Command {
	type listed struct {
		Subscriber string `json:"subscriber"`
		writer.Parked
	}
	var asJSON bool
	var limit int
	cmd := &cobra.Command{
		Use: "list [SUBSCRIBER...]", Short: "List parked records with their reasons",
		Example: "  tidings parked list\n  tidings parked list wuhou --json",
		RunE: a.onSite(site.Open, func(ctx context.Context, s *site.Site, names []string) error {
			if limit < 1 {
				return usage("--limit must be at least 1")
			}
			var all []listed
			err := eachEngine(s, names, func(e *writer.Engine) error {
				state, err := e.State(ctx)
				if err != nil || state.Parked == 0 {
					return err
				}
				end := len(all) + limit
				for p, err := range e.Parked(ctx) {
					if err != nil {
						return err
					}
					if len(all) >= end {
						a.tell("%s has %s; raise --limit to list them all", e.Def.Name, count(state.Parked, "parked record"))
						break
					}
					all = append(all, listed{Subscriber: e.Def.Name, Parked: p})
				}
				return nil
			})
			if asJSON {
				return errors.Join(err, sayJSON(a, all))
			}
			for _, p := range all {
				a.say("%s: %s %s, version %d, since %s: %s", p.Subscriber, p.Entity, printable(p.Key.String()), p.Version,
					formatTime(p.Since), formatRefusal(p.Refusal))
			}
			if len(all) == 0 && err == nil {
				a.say("Nothing is parked.")
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().IntVar(&limit, "limit", 10_000, "list at most this many for each subscriber")
	return cmd
}

func formatRefusal(r writer.Refusal) string {
	place := strings.Trim(r.Table+"."+r.Column, ".")
	return strings.TrimPrefix(place+": "+printable(r.Reason), ": ")
}

func (a *app) parkedRetry() *cobra.Command {
	return &cobra.Command{
		Use: "retry [SUBSCRIBER...]", Short: "Try every parked record again now",
		Example: "  tidings parked retry wuhou",
		RunE: a.onSite(site.Open, func(ctx context.Context, s *site.Site, names []string) error {
			desired, err := s.Store.DesiredState(ctx)
			if err != nil {
				return err
			}
			return eachEngine(s, names, func(e *writer.Engine) error {
				if slices.Contains(desired.Paused, e.Def.Name) {
					return fmt.Errorf("the subscriber is paused, so nothing was tried; run tidings resume subscriber %s first", e.Def.Name)
				}
				before, left, err := e.RetryAll(ctx)
				if err != nil {
					return err
				}
				a.say("%s: tried %d, still parked %d", e.Def.Name, before, left)
				return nil
			})
		}),
	}
}
