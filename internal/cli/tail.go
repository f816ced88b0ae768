package cli

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/sleep"
)

func (a *app) tail() *cobra.Command {
	var scope string
	var asJSON bool
	cmd := &cobra.Command{
		Use: "tail [ENTITY...]", Short: "Print live messages, as the feed has them",
		Example: "  tidings tail\n  tidings tail student --scope 5101/07 --json",
		RunE: a.onSiteOf(allArgs(kindEntity), applied, func(ctx context.Context, s *site.Site, entities []string) (err error) {
			q := wire.Query{View: wire.View{Entities: entities}, Since: time.Now(), Wait: 20 * time.Second}
			q.Scope, err = wire.ParseScope(scope)
			if err != nil {
				return usage("--scope: %v", err)
			}
			feed := client.Feed(s.Feed)
			if s.Hub == nil && len(s.Revision.Subscribers) == 0 {
				return usage("this config has no hub, and all its subscribers are promoted")
			}
			if s.Hub == nil {
				feed = s.FeedOf(s.Revision.Subscribers[0])
			}
			hub, err := feed.Hub(ctx)
			if err != nil {
				return err
			}
			for ctx.Err() == nil {
				page, err := client.Fetch(ctx, feed, q)
				switch {
				case errors.Is(err, wire.ErrNotFound) || errors.Is(err, wire.ErrForbidden):
					return usage("%v", err)
				case errors.Is(err, wire.ErrGone):
					a.tell("the hub's history has started anew")
					q.Cursor, q.Since = "", time.Now()
				case err == nil:
					q.Cursor = page.Cursor
					a.printMessages(hub.Topics, page.Messages, asJSON)
				case ctx.Err() == nil:
					a.tell("%v; retrying", err)
					sleep.For(ctx, time.Second)
				}
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&scope, "scope", "", "only this scope and those below it")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each message as a line of JSON")
	return cmd
}

func (a *app) printMessages(topics wire.Topics, messages []wire.Message, asJSON bool) {
	for _, m := range messages {
		if asJSON {
			line, _ := json.Marshal(m) // it was decoded from JSON, so this cannot fail
			a.say("%s", line)
			continue
		}
		for _, e := range m.Entries {
			a.say("%s  batch %d  %s %s %s", topics.Messages(m.Entity, m.Scope), m.Batch, e.Op, printable(e.Key.String()),
				printable(string(e.Data)))
		}
	}
}
