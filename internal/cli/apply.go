package cli

import (
	"context"
	"errors"
	"os"
	"os/user"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/store"
)

const maxApplyAttempts = 5

// applyOptions are the flags of apply.
type applyOptions struct {
	publish  []string
	accepted []admin.RiskKind
	prune    bool
}

func (a *app) apply() *cobra.Command {
	var o applyOptions
	var accepted func() []admin.RiskKind
	cmd := &cobra.Command{
		Use: "apply", Short: "Install capture, and save the definitions as a revision", Args: cobra.NoArgs,
		Long:    "Apply makes what plan shows. It never prompts, is safe to repeat, and running processes follow the new revision.",
		Example: "  tidings apply -c tidings.yaml\n  tidings apply --publish student.nickname   # a column that the table has gained",
		RunE: a.onSelection(func(ctx context.Context, sel selection, _ []string) error {
			o.accepted = accepted()
			return a.applySelection(ctx, sel, o.publish, func(ctx context.Context, a *app, s *site.Site) error {
				return a.planAndApply(ctx, s, o)
			})
		}),
	}
	accepted = addRiskFlags(cmd)
	publishFlag(cmd, &o.publish)
	cmd.Flags().BoolVar(&o.prune, "prune", false, "remove the rows and columns that changed rules would leave in the targets")
	return cmd
}

// siteApplier applies one drafted site, and prints through a.
type siteApplier = func(ctx context.Context, a *app, s *site.Site) error

// applyAll calls apply for each site of a file, side by side.
func (a *app) applyAll(ctx context.Context, file *config.File, apply siteApplier) error {
	sel, err := a.selectSites(ctx, file)
	if err != nil {
		return err
	}
	defer sel.in.Close()
	return a.applySelection(ctx, sel, nil, apply)
}

// applySelection plans a site again if another revision comes first, as that of a hub which follows a migration may.
func (a *app) applySelection(ctx context.Context, sel selection, publish []string, apply siteApplier) error {
	refs, err := a.sitesToApply(ctx, sel, publish)
	if err != nil {
		return err
	}
	if len(refs) == 0 {
		if err := sel.in.Store.Migrate(ctx); err != nil {
			return err
		}
		a.say("The store is ready. The file has no hub and no subscriber.")
		return nil
	}
	return a.eachSite(ctx, refs, func(ctx context.Context, a *app, ref siteRef) error {
		for attempt := 1; ; attempt++ {
			err := sel.withSite(ctx, ref, drafted, func(s *site.Site) error { return apply(ctx, a, s) })
			if !errors.Is(err, store.ErrConflict) || attempt == maxApplyAttempts {
				return err
			}
		}
	})
}

// sitesToApply returns the selected sites that the file has, and names the others. Columns to publish select their entities' site.
func (a *app) sitesToApply(ctx context.Context, sel selection, publish []string) ([]siteRef, error) {
	written := slices.DeleteFunc(slices.Clone(sel.sites), func(r siteRef) bool { return r.part == nil })
	others := slices.DeleteFunc(slices.Clone(sel.sites), func(r siteRef) bool { return r.part != nil })
	if len(others) > 0 && a.hub != "" {
		return nil, usage("%s lacks %s; edit it in the console, or add what tidings export --hub %s prints to the file",
			a.path, others[0].title(), siteNames(others))
	}
	if len(others) > 0 {
		a.tell("Not in the file, and left running: %s. To remove one, run: tidings uninstall --hub NAME", siteNames(others))
	}
	if len(publish) == 0 {
		return written, nil
	}
	var entities []subject
	for _, column := range publish {
		entity, _, _ := strings.Cut(column, ".")
		entities = append(entities, subject{kind: kindEntity, name: entity})
	}
	refs, _, err := locate(ctx, written, entities)
	if err != nil {
		return nil, err
	}
	ref, err := onlySite(refs)
	return []siteRef{ref}, err
}

func (a *app) planAndApply(ctx context.Context, s *site.Site, o applyOptions) error {
	p, err := admin.NewPlan(ctx, s, s.File, o.publish...)
	if err != nil {
		return err
	}
	p.Accept(o.accepted...)
	p.Prunes = o.prune
	if err := admin.Apply(ctx, s, p, author()); err != nil {
		return withRiskRemedies(err)
	}
	for _, name := range s.Ignored {
		a.tell("warning: %s", store.PromotedText(name))
	}
	a.summarize(p, "", "is")
	if o.prune && !p.LeavesData() {
		a.tell("warning: --prune has removed nothing. For what an earlier change has left, run: tidings prune SUBSCRIBER TABLE [COLUMN...]")
	}
	return nil
}

// author names the user who runs the command, as USER@HOST.
func author() string {
	host, _ := os.Hostname()
	if u, err := user.Current(); err == nil {
		return u.Username + "@" + host
	}
	return host
}
