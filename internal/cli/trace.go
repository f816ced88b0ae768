package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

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
		RunE: a.onSiteOf(firstArg(kindEntity), applied, func(ctx context.Context, s *site.Site, args []string) error {
			current, err := status.Read(ctx, s)
			if err != nil {
				return err
			}
			t, err := status.ReadTrace(ctx, s, current, status.TraceQuery{Entity: args[0], Key: keyOf(args[1:]), OtherSites: true})
			switch {
			case errors.Is(err, wire.ErrNotFound):
				return usage("%v", err)
			case err != nil:
				return err
			case asJSON:
				return sayJSON(a, t)
			}
			if s.Hub != nil {
				a.printHubTrace(t)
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

// keyOf takes a key as one argument for each column, or as one argument in the form that commands print.
func keyOf(args []string) wire.Key {
	if len(args) != 1 {
		return args
	}
	printed, err := wire.ParseKey(args[0])
	if err != nil || len(printed) == 0 {
		return args
	}
	return printed
}

func (a *app) printHubTrace(t status.Trace) {
	if t.Unread != "" {
		a.say("changes unknown: %s", printable(t.Unread))
	}
	for _, c := range t.Changes {
		through := ""
		if c.Whole {
			through = " of the whole table, such as a truncate"
		} else if c.Table != "" {
			through = " of the watched table " + c.Table
		}
		a.say("change %d%s: type %d, made %s, archived: %t", c.ID, through, c.Type, formatTime(c.At), c.Archived)
	}
	if t.Origin.Format != "" {
		a.say("%s", t.Origin)
	}
	for _, p := range t.Publications {
		if p.Op == "" {
			p.Op = "entry"
		}
		a.say("batch %d: %s on %s, logged %s, published %s", p.Batch, p.Op, p.Topic, formatTime(p.Logged), formatTime(p.Published))
	}
	var details []string
	if !t.DueAt.IsZero() {
		details = append(details, "due "+formatTime(t.DueAt))
	}
	a.printJudgement("hub", t.Judgement, details)
}

func (a *app) printArrival(r status.Arrival) {
	who := "subscriber "
	if r.Grant != "" {
		who = "consumer "
	}
	var details []string
	if r.Parked != nil {
		since := formatTime(r.Parked.Since)
		details = append(details, fmt.Sprintf("version %d parked since %s: %s", r.Version, since, formatRefusal(r.Parked.Refusal)))
	} else {
		for _, row := range r.Rows {
			applied := formatTime(r.Applied)
			details = append(details, fmt.Sprintf("version %d applied %s: row %s of %s", r.Version, applied, printable(row.Key), row.Table))
		}
	}
	a.printJudgement(who+printable(r.Subscriber), r.Judgement, details)
}

// printJudgement prints a verdict on one line, with its reasons and details indented below.
func (a *app) printJudgement(who string, j status.Judgement, details []string) {
	a.say("%s", strings.TrimSuffix(fmt.Sprintf("%s: %s. %s", who, j.Verdict, j.Note), ". "))
	for _, reason := range j.Reasons {
		a.say("  %s", printable(reason.String()))
	}
	for _, detail := range details {
		a.say("  %s", detail)
	}
}
