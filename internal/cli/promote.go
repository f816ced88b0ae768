package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/promote"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/workers"
)

type promoteFlags struct {
	script, applySchema, keepForeign bool
	timeout                          time.Duration
}

func (a *app) promote() *cobra.Command {
	var flags promoteFlags
	cmd := &cobra.Command{
		Use: "promote [SUBSCRIBER]", Short: "Ready a target for the application's writes, and end its subscriber",
		Long: "Promote waits for the subscriber and verifies its target. It refuses while anything differs or is parked, or the\n" +
			"source is still being written. Then it advances the target's sequences and auto-increments, ends the subscriber\n" +
			"for good, and removes its ledger. It is safe to repeat.",
		Example: "  tidings promote\n  tidings promote wuhou --apply-schema\n  tidings promote --script > schema.sql   # changes nothing",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.onSiteOf(firstArg(kindSubscriber), applied, func(ctx context.Context, s *site.Site, names []string) error {
			if flags.script && flags.applySchema {
				return usage("--script changes nothing; give it or --apply-schema, not both")
			}
			def, err := subscriberToPromote(s, names)
			if err != nil {
				return err
			}
			return s.With(def, func(e *writer.Engine) error {
				p := promote.Promotion{Site: s, Engine: e, Warn: a.warnOnce()}
				if flags.script {
					return a.printSchema(ctx, p)
				}
				return a.runPromotion(ctx, p, flags)
			})
		}),
	}
	cmd.Flags().BoolVar(&flags.applySchema, "apply-schema", false,
		"give the tables that tidings created the source's indexes, defaults, NOT NULLs and foreign keys")
	cmd.Flags().BoolVar(&flags.script, "script", false, "only print the SQL that --apply-schema would run")
	cmd.Flags().BoolVar(&flags.keepForeign, "keep-foreign", false, "accept rows that the subscriber never wrote")
	cmd.Flags().DurationVar(&flags.timeout, "timeout", time.Hour, "give up waiting for the subscriber after this long; 0 for never")
	return cmd
}

// subscriberToPromote finds a promoted subscriber too, so that the command can be repeated.
func subscriberToPromote(s *site.Site, names []string) (config.Subscriber, error) {
	all := slices.Concat(s.Revision.Subscribers, s.Revision.Promoted)
	if len(names) > 0 {
		all = slices.DeleteFunc(all, func(def config.Subscriber) bool { return def.Name != names[0] })
	}
	switch {
	case len(all) == 0 && len(names) > 0:
		_, err := s.Subscribers(names...)
		return config.Subscriber{}, err
	case len(all) == 0:
		return config.Subscriber{}, usage("this config has no subscriber to promote")
	case len(all) > 1:
		return config.Subscriber{}, usage("a promotion cannot be undone, so name the subscriber, as in: tidings promote %s", all[0].Name)
	case all[0].Target == "": // its definition was lost with a key
		return config.Subscriber{}, usage("subscriber %s is promoted already", all[0].Name)
	case strings.HasPrefix(all[0].Target.Scheme(), "webhook"):
		return config.Subscriber{}, usage("%s calls a webhook, which cannot be promoted; to end it, take it out of the file", all[0].Name)
	}
	return all[0], nil
}

func (a *app) warnOnce() func(string) {
	seen := map[string]bool{}
	return func(text string) {
		if !seen[text] {
			seen[text] = true
			a.tell("warning: %s", printable(text))
		}
	}
}

func (a *app) runPromotion(ctx context.Context, p promote.Promotion, flags promoteFlags) error {
	name := p.Engine.Def.Name
	ended, err := p.Ended(ctx)
	if err != nil {
		return err
	}
	if !ended {
		if err := a.verifyAndEnd(ctx, p, flags); err != nil {
			return fmt.Errorf("%s is not promoted: %w", name, err)
		}
	}
	if err := a.finishPromotion(ctx, p, flags); err != nil {
		return fmt.Errorf("%s has ended, but its target is not ready; run this command again once this is fixed:\n%w", name, err)
	}
	a.say("%s is promoted: its target is ready for the application's writes. You can take it out of the file.", name)
	return nil
}

func (a *app) verifyAndEnd(ctx context.Context, p promote.Promotion, flags promoteFlags) error {
	if err := status.NeedRunning(ctx, p.Site, p.Engine.Def.Name); err != nil {
		return err
	}
	subscribers := []config.Subscriber{p.Engine.Declared}
	if err := a.waitWithProgress(ctx, p.Site, subscribers, flags.timeout, p.CatchUp); err != nil {
		return err
	}
	verified, err := p.Ready(ctx)
	if err != nil {
		return err
	}
	if err := a.verifyForPromotion(ctx, p, flags); err != nil {
		return err
	}
	// A missing right is better found while the subscriber still runs.
	if err := p.Advance(ctx); err != nil {
		return err
	}
	return a.waitWithProgress(ctx, p.Site, subscribers, flags.timeout, func(ctx context.Context) error { return p.End(ctx, verified) })
}

func (a *app) verifyForPromotion(ctx context.Context, p promote.Promotion, flags promoteFlags) error {
	t, err := workers.NewTemporal(p.Site.File)
	if err != nil {
		return err
	}
	defer t.Close()
	name := p.Engine.Def.Name
	a.tell("Verifying %s...", name)
	stop := a.showProgress(ctx, p.Site, "verifying "+name)
	findings, err := t.Verify(ctx, p.Site, name, writer.VerifyOptions{})
	stop()
	if errors.Is(err, errors.ErrUnsupported) { // it gets only events
		return nil
	}
	if err != nil {
		return err
	}
	if flags.keepForeign {
		delete(findings.Found, writer.Foreign)
		findings.Differences = slices.DeleteFunc(findings.Differences, func(d writer.Difference) bool { return d.Fault == writer.Foreign })
	}
	differs := a.printFindings(name, writer.VerifyOptions{}, findings) != nil
	switch {
	case differs && findings.Found[writer.Foreign] > 0:
		return fmt.Errorf("the target has rows that the subscriber never wrote; accept them with --keep-foreign, "+
			"or run: tidings verify %s --repair --delete-foreign", name)
	case differs:
		return fmt.Errorf("the target differs from the source; run: tidings verify %s --repair", name)
	}
	return nil
}

func (a *app) finishPromotion(ctx context.Context, p promote.Promotion, flags promoteFlags) error {
	if err := p.Remove(ctx, author()); err != nil {
		return err
	}
	if err := p.Advance(ctx); err != nil {
		return err
	}
	schema, err := p.Schema(ctx)
	if err != nil {
		return err
	}
	for _, left := range schema.Rest {
		a.say("Not carried over: %s", printable(left))
	}
	switch {
	case len(schema.Changes) == 0:
		return nil
	case !flags.applySchema:
		a.say("The tables that tidings created lack the source's indexes, defaults or constraints (%s). "+
			"Run this again with --apply-schema, or with --script for the SQL.", count(len(schema.Changes), "change"))
		return nil
	}
	a.tell("Making %s to the tables...", count(len(schema.Changes), "change"))
	return p.ApplySchema(ctx, schema)
}

func (a *app) printSchema(ctx context.Context, p promote.Promotion) error {
	schema, err := p.Schema(ctx)
	if err != nil {
		return err
	}
	a.say("-- In the target of %s, %s\n", p.Engine.Def.Name, p.Engine.Def.Target)
	for _, change := range schema.Changes {
		a.say("%s", strings.TrimSuffix(joinStatements(change.Statements), "\n"))
	}
	for _, left := range schema.Rest {
		a.say("-- Not carried over: %s", printable(left))
	}
	return nil
}
