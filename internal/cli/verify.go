package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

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
		Long: "Verify lists missing, different, parked and extra rows, and exits with 1 if there are any.\n" +
			"A foreign row is an extra one that the subscriber never wrote: --repair leaves it, and does not count it as a failure.",
		Example: "  tidings verify\n  tidings verify wuhou --repair\n  tidings verify wuhou --repair --delete-foreign",
		RunE: a.onTemporal(func(ctx context.Context, s *site.Site, t *workers.Temporal, names []string) error {
			subscribers, err := s.Subscribers(names...)
			if err != nil {
				return err
			}
			if len(subscribers) == 0 {
				return usage("this config has no subscriber to verify")
			}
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
	return a.waitWithProgress(ctx, s, 0, func(ctx context.Context) error { return status.Wait(ctx, s, []config.Subscriber{def}) })
}

// printFindings prints what verify found, and fails if differences are left.
func (a *app) printFindings(name string, options writer.VerifyOptions, f writer.Findings) error {
	found := 0
	for _, n := range f.Found {
		found += n
	}
	for _, d := range f.Differences {
		line := fmt.Sprintf("%s: %s %s %s %s", name, d.Fault, d.Table, d.Key, strings.Join(d.Columns, ", "))
		line = strings.TrimSpace(line)
		if d.Mended {
			line += " (repaired)"
		}
		a.say("%s", printable(line))
	}
	if found > len(f.Differences) {
		a.say("%s: and %d more", name, found-len(f.Differences))
	}
	a.say("%s: compared %s, found %s, repaired %d", name, count(f.Rows, "row"), count(found, "difference"), f.Mended)
	if options.Repair && !options.DeleteForeign {
		found -= f.Found[writer.Foreign]
	}
	switch left := found - f.Mended; {
	case left == 0:
		return nil
	case options.Repair:
		return fmt.Errorf("%s could not be repaired. For a row that the target refused, see: tidings parked list. "+
			`For one that a trigger rewrites, give the subscriber "triggers: skip" or remove the trigger`, count(left, "difference"))
	case left == f.Found[writer.Foreign]:
		return fmt.Errorf("the target has %s that the subscriber never wrote; --delete-foreign deletes such rows", count(left, "extra row"))
	case left == f.Found[writer.Refused]:
		return fmt.Errorf("found %s; see why with: tidings parked list", count(left, "parked record"))
	default:
		return fmt.Errorf("found %s; fix with --repair", count(left, "difference"))
	}
}
