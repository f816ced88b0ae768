package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/status"
)

func (a *app) trace() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "trace ENTITY KEY...", Short: "Show one record's path to each subscriber", Args: cobra.MinimumNArgs(2),
		Example: "  tidings trace student 7\n  tidings trace family 12 7   # a key of two columns",
		RunE: a.onSite(site.Open, func(ctx context.Context, s *site.Site, args []string) error {
			key := wire.Key(args[1:])
			if parsed, err := wire.ParseKey(args[1]); err == nil && len(args) == 2 && len(parsed) > 0 {
				key = parsed // as other commands print it
			}
			t, err := status.ReadTrace(ctx, s, args[0], key)
			switch {
			case errors.Is(err, wire.ErrNotFound):
				return usage("%v", err)
			case err != nil:
				return err
			case asJSON:
				return sayJSON(a, t)
			}
			if s.Hub != nil {
				a.printPublications(t)
			}
			for _, arrival := range t.Arrivals {
				a.printArrival(arrival)
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) printPublications(t status.Trace) {
	if t.Unread != "" {
		a.say("changes unknown: %s", t.Unread)
	}
	for _, c := range t.Changes {
		a.say("change %d: type %d, made %s, archived: %t", c.ID, c.Type, formatTime(c.At), c.Archived)
	}
	for _, p := range t.Publications {
		if p.Op == "" {
			p.Op = "entry"
		}
		a.say("batch %d: %s on %s, logged %s, published %s", p.Batch, p.Op, p.Topic, formatTime(p.Logged), formatTime(p.Published))
	}
	if len(t.Publications) == 0 {
		a.say("no batch has had this record; check the key, and tidings status")
	}
}

func (a *app) printArrival(r status.Arrival) {
	prefix := "subscriber " + r.Subscriber
	switch {
	case r.Unread != "":
		a.say("%s: unknown: %s", prefix, printable(r.Unread))
	case r.Parked != nil:
		a.say("%s: version %d parked since %s: %s", prefix, r.Version, formatTime(r.Parked.Since), formatRefusal(r.Parked.Refusal))
	case r.Event:
		a.say("%s: not parked; it has taken the events of its scope up to batch %d", prefix, r.Reached)
	case r.Version == 0:
		a.say("%s: not received; it is outside the scope, or still on its way", prefix)
	case r.Removed:
		a.say("%s: version %d applied %s: removed", prefix, r.Version, formatTime(r.Applied))
	case len(r.Rows) == 0:
		a.say("%s: version %d applied %s: no rule made a row of it", prefix, r.Version, formatTime(r.Applied))
	default:
		for _, row := range r.Rows {
			a.say("%s: version %d applied %s: row %s of %s", prefix, r.Version, formatTime(r.Applied), printable(row.Key), row.Table)
		}
	}
}
