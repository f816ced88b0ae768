package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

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

// parkedRecord is a line of parked list.
type parkedRecord struct {
	Hub        string `json:"hub,omitempty"` // only when several are listed
	Subscriber string `json:"subscriber"`
	writer.Parked
}

func (a *app) parkedList() *cobra.Command {
	var asJSON bool
	var limit int
	cmd := &cobra.Command{
		Use: "list [SUBSCRIBER...]", Short: "List parked records with their reasons",
		Example: "  tidings parked list\n  tidings parked list wuhou --json",
		RunE: a.onSelection(func(ctx context.Context, sel selection, subscribers []string) error {
			if limit < 1 {
				return usage("--limit must be at least 1")
			}
			var lock sync.Mutex
			var all []parkedRecord
			read := false
			err := a.eachWithSubscribers(ctx, sel, subscribers, func(ctx context.Context, a *app, s *site.Site, names []string) error {
				records, err := a.readParked(ctx, s, names, limit)
				if !asJSON {
					a.printParked(records, err == nil)
					return err
				}
				lock.Lock()
				defer lock.Unlock()
				all = append(all, records...)
				read = true
				return err
			})
			if !read {
				return err
			}
			slices.SortStableFunc(all, func(a, b parkedRecord) int { return strings.Compare(a.Hub, b.Hub) })
			return errors.Join(err, sayJSON(a, all))
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().IntVar(&limit, "limit", 10_000, "list at most this many for each subscriber")
	return cmd
}

// readParked returns up to limit records for each subscriber that answers, and the failures of the others.
func (a *app) readParked(ctx context.Context, s *site.Site, names []string, limit int) (all []parkedRecord, err error) {
	hub := ""
	if a.oneOfSeveral {
		hub = s.Store.Name
	}
	err = eachEngine(s, names, func(e *writer.Engine) error {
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
			all = append(all, parkedRecord{Hub: hub, Subscriber: e.Def.Name, Parked: p})
		}
		return nil
	})
	return all, err
}

func (a *app) printParked(records []parkedRecord, complete bool) {
	for _, p := range records {
		a.say("%s: %s %s, version %d, since %s: %s", p.Subscriber, p.Entity, printable(p.Key.String()), p.Version,
			formatTime(p.Since), formatRefusal(p.Refusal))
	}
	if len(records) == 0 && complete {
		a.say("Nothing is parked.")
	}
}

func formatRefusal(r writer.Refusal) string {
	place := strings.Trim(r.Table+"."+r.Column, ".")
	return strings.TrimPrefix(place+": "+printable(r.Reason), ": ")
}

func (a *app) parkedRetry() *cobra.Command {
	return &cobra.Command{
		Use: "retry [SUBSCRIBER...]", Short: "Try every parked record again now",
		Example: "  tidings parked retry wuhou",
		RunE: a.onEachSite(func(ctx context.Context, a *app, s *site.Site, names []string) error {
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
