package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/workers"
)

func (a *app) verify() *cobra.Command {
	var options writer.VerifyOptions
	cmd := &cobra.Command{
		Use: "verify [SUBSCRIBER...]", Short: "Compare targets with what the rules should have written",
		Long: "Verify has the hub compare its records with the source, and compares each target with those records.\n" +
			"It lists missing, different, parked and extra rows and unusable tables, and exits with 1 if there are any.\n" +
			"It writes to a target only with --repair or --delete-foreign. It waits for a run of the same subscriber that is under way.\n" +
			"A foreign row is an extra one that the subscriber never wrote: --repair leaves it, and does not count it as a failure.",
		Example: "  tidings verify\n  tidings verify wuhou --repair\n  tidings verify wuhou --repair --delete-foreign",
		RunE: a.onEachSite(func(ctx context.Context, a *app, s *site.Site, names []string) error {
			subscribers, err := s.Subscribers(names...)
			if err != nil {
				return err
			}
			if len(subscribers) == 0 && a.oneOfSeveral {
				a.say("It has no subscriber to verify.")
				return nil
			}
			if len(subscribers) == 0 {
				return usage("this config has no subscriber to verify")
			}
			t, err := workers.NewTemporal(s.File)
			if err != nil {
				return err
			}
			defer t.Close()
			var failures []error
			for _, def := range subscribers {
				err := a.verifyOne(ctx, s, t, def, options)
				if len(names) == 0 && errors.Is(err, errors.ErrUnsupported) {
					a.say("%s: skipped: %v", def.Name, err)
					continue
				}
				if err != nil {
					failures = append(failures, fmt.Errorf("%s: %w", def.Name, err))
				}
			}
			return errors.Join(failures...)
		}),
	}
	cmd.Flags().BoolVar(&options.Repair, "repair", false, "rewrite missing and different rows, and remove the subscriber's own extra ones")
	cmd.Flags().BoolVar(&options.DeleteForeign, "delete-foreign", false, "delete rows that the subscriber never wrote, whoever did")
	return cmd
}

func (a *app) verifyOne(ctx context.Context, s *site.Site, t *workers.Temporal, def config.Subscriber, options writer.VerifyOptions) error {
	a.tell("Verifying %s...", def.Name)
	stop := a.showProgress(ctx, s, "verifying "+def.Name)
	findings, err := t.Verify(ctx, s, def.Name, options)
	stop()
	if err != nil {
		return err
	}
	if err := a.printFindings(def.Name, options, findings); err != nil {
		return err
	}
	if !options.Repair || findings.Found[writer.Extra] == 0 {
		return nil
	}
	// The repair has started a reload, whose sweep removes the ledger entries of the extra rows.
	return a.waitWithProgress(ctx, s, []config.Subscriber{def}, 0, func(ctx context.Context) error { return status.CatchUp(ctx, s, def) })
}

// printFindings prints what verify found, and fails if differences are left or the hub cannot reach the source.
func (a *app) printFindings(name string, options writer.VerifyOptions, f writer.Findings) error {
	for _, d := range f.Differences {
		line := fmt.Sprintf("%s: %s %s %s %s", name, d.Fault, d.Table, d.Key, strings.Join(d.Columns, ", "))
		if d.Fault == writer.Unusable {
			line = fmt.Sprintf("%s: %s table %s: %s", name, d.Fault, d.Table, d.Reason)
		}
		line = strings.TrimSpace(line)
		if d.Mended {
			line += " (repaired)"
		}
		a.say("%s", printable(line))
	}
	if unlisted := f.Total() - len(f.Differences); unlisted > 0 {
		a.say("%s: and %d more", name, unlisted)
	}
	a.say("%s: compared %s, found %s, repaired %d", name, count(f.Rows, "row"), count(f.Total(), "difference"), f.Mended)
	for _, line := range coverage(f) {
		a.say("%s: %s", name, printable(line))
	}
	if err := leftDifferences(options, f.Tally); err != nil {
		return err
	}
	if f.Source.Blocked {
		return fmt.Errorf("the target could not be compared with the source: %s", f.Source.Reason)
	}
	return nil
}

// coverage says what a run compared, as of when, and what it left out.
func coverage(f writer.Findings) (lines []string) {
	asOf := func(t time.Time) string { return "as of " + t.Local().Format("2006-01-02 15:04:05 MST") }
	if f.Source.Mended > 0 {
		lines = append(lines, fmt.Sprintf("the hub found %s out of step with the source, and sent the changes before the comparison",
			count(int(f.Source.Mended), "record")))
	}
	if f.Source.Reason != "" {
		lines = append(lines, "the source was not read for this run: "+f.Source.Reason)
	}
	if len(f.Unsearched) > 0 {
		lines = append(lines, "not searched for extra rows, since their rules keep old ones: "+strings.Join(f.Unsearched, ", "))
	}
	switch foreign := f.Left(writer.Foreign); {
	case f.Source.At.IsZero():
		return append(lines, "compared with the hub only, "+asOf(f.ComparedAt))
	case f.EqualAt().IsZero():
		return append(lines, "compared with the hub "+asOf(f.ComparedAt)+", which was equal to the source "+asOf(f.Source.At))
	case foreign > 0:
		return append(lines, fmt.Sprintf("equal to the source %s, apart from %s", asOf(f.EqualAt()), count(foreign, "foreign row")))
	}
	return append(lines, "equal to the source "+asOf(f.EqualAt()))
}

// leftDifferences returns an error with the remedy if the run has left any.
func leftDifferences(options writer.VerifyOptions, t writer.Tally) error {
	left := t.Unmended()
	if !options.Repair || options.DeleteForeign {
		left += t.Left(writer.Foreign)
	}
	switch {
	case left == 0:
		return nil
	case t.Left(writer.Unusable) > 0:
		return fmt.Errorf("found %s, with %s that could not be compared in full; follow the remedy above, then run verify --repair",
			count(left, "difference"), count(t.Left(writer.Unusable), "table"))
	case options.Repair:
		return fmt.Errorf("%s could not be repaired. For a row that the target refused, see: tidings parked list. "+
			`For one that a trigger rewrites, give the subscriber "triggers: skip" or remove the trigger. `+
			"For a stalled entity, see: tidings status", count(left, "difference"))
	case left == t.Left(writer.Foreign):
		return fmt.Errorf("the target has %s that the subscriber never wrote; --delete-foreign deletes such rows", count(left, "extra row"))
	case left == t.Left(writer.Refused):
		return fmt.Errorf("found %s; see why with: tidings parked list", count(left, "parked record"))
	}
	return fmt.Errorf("found %s; fix with --repair, or by hand and then verify again", count(left, "difference"))
}
