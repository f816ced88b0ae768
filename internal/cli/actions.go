package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/workers"
)

// action is the body of a command.
type action = func(cmd *cobra.Command, args []string) error

// onSelection returns an action that loads the config, selects its sites and calls do.
func (a *app) onSelection(do func(ctx context.Context, sel selection, args []string) error) action {
	return func(cmd *cobra.Command, args []string) error {
		file, err := a.load()
		if err != nil {
			return err
		}
		sel, err := a.selectSites(cmd.Context(), file)
		if err != nil {
			return err
		}
		defer sel.in.Close()
		err = do(cmd.Context(), sel, args)
		if cmd.Name() == "apply" || cmd.Name() == "uninstall" { // even one that fails may have revoked a grant
			return errors.Join(err, a.awaitPrivateBroker(cmd.Context(), sel.in))
		}
		return err
	}
}

// onOnlySite returns an action that works on one site: the only one, or the one that --hub names.
func (a *app) onOnlySite(mode siteMode, do func(ctx context.Context, s *site.Site, args []string) error) action {
	return a.onSiteOf(noSubjects, mode, do)
}

// onSiteOf is onOnlySite for a command whose arguments may tell the site.
func (a *app) onSiteOf(subjects subjectsOf, mode siteMode, do func(ctx context.Context, s *site.Site, args []string) error) action {
	return a.onSelection(func(ctx context.Context, sel selection, args []string) error {
		refs, _, err := locate(ctx, sel.sites, subjects(args))
		if err != nil {
			return err
		}
		ref, err := onlySite(refs)
		if err != nil {
			return err
		}
		s, err := ref.open(ctx, sel.in, mode)
		if err != nil {
			return err
		}
		defer s.Close()
		return do(ctx, s, args)
	})
}

// subscribersAction is a command's work on one site. It prints through a, and no names stand for all subscribers.
type subscribersAction = func(ctx context.Context, a *app, s *site.Site, names []string) error

// onEachSite returns an action that works on the sites of the subscribers in its arguments or, given none, on every site.
func (a *app) onEachSite(do subscribersAction) action {
	return a.onSelection(func(ctx context.Context, sel selection, args []string) error {
		return a.eachWithSubscribers(ctx, sel, args, do)
	})
}

func (a *app) eachWithSubscribers(ctx context.Context, sel selection, subscribers []string, do subscribersAction) error {
	refs, names, err := locate(ctx, sel.sites, allArgs(kindSubscriber)(subscribers))
	if err != nil {
		return err
	}
	return a.eachSite(ctx, refs, func(ctx context.Context, a *app, ref siteRef) error {
		return sel.withSite(ctx, ref, applied, func(s *site.Site) error { return do(ctx, a, s, names[ref.name]) })
	})
}

// withSite opens a site, calls use with it, and closes it. Each of several sites gets a store pool of its own:
// an apply holds a connection while it waits for its source, so a few that hang would starve the rest.
func (sel selection) withSite(ctx context.Context, ref siteRef, mode siteMode, use func(*site.Site) error) error {
	in := sel.in
	if len(sel.sites) > 1 {
		own, err := site.OpenInstallation(ctx, in.File, workers.Engines)
		if err != nil {
			return err
		}
		defer own.Close()
		in = own
	}
	s, err := ref.open(ctx, in, mode)
	if err != nil {
		return err
	}
	defer s.Close()
	return use(s)
}

// named puts a site's name before its error if there are several sites.
func (sel selection) named(ref siteRef, err error) error {
	if len(sel.sites) == 1 {
		return err
	}
	return fmt.Errorf("%s: %w", ref.title(), err)
}

// withTemporal calls use with a client of a file's Temporal server.
func withTemporal(file *config.File, use func(*workers.Temporal) error) error {
	t, err := workers.NewTemporal(file)
	if err != nil {
		return err
	}
	defer t.Close()
	return use(t)
}
