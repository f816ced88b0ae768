package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/workers"
)

func (a *app) check() *cobra.Command {
	return &cobra.Command{
		Use: "check", Short: "Test every connection, privilege, table and rule", Args: cobra.NoArgs,
		Example: "  tidings check -c tidings.yaml",
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			file, err := a.load()
			if err != nil {
				return err
			}
			refs, err := a.sitesToCheck(ctx, file)
			if err != nil {
				return err
			}
			return withTemporal(file, func(t *workers.Temporal) error {
				if len(refs) == 1 {
					return a.printChecks(append(admin.Check(ctx, refs[0].part, workers.Engines), t.Check(ctx))...)
				}
				err := a.eachSite(ctx, refs, func(ctx context.Context, a *app, ref siteRef) error {
					return a.printChecks(admin.Check(ctx, ref.part, workers.Engines)...)
				})
				return errors.Join(err, a.printChecks(t.Check(ctx)))
			})
		},
	}
}

// sitesToCheck returns the selected sites, each with a part. One that the file lacks has its latest revision's definitions.
func (a *app) sitesToCheck(ctx context.Context, file *config.File) ([]siteRef, error) {
	sel, err := a.selectSites(ctx, file)
	_, badFlag := errors.AsType[*config.Error](err)
	if err != nil && !badFlag && len(file.Sites()) > 0 {
		return a.narrow(fileSites(file)) // their checks report what is wrong with the store
	}
	if err != nil {
		return nil, err
	}
	defer sel.in.Close()
	for i, ref := range sel.sites {
		if ref.part != nil {
			continue
		}
		rev, err := ref.stored.Revisions().Latest(ctx)
		if err != nil {
			return nil, sel.named(ref, err)
		}
		sel.sites[i].part = file.With(rev.Definitions)
	}
	return sel.sites, nil
}

func (a *app) printChecks(results ...admin.CheckResult) error {
	problems := 0
	for _, result := range results {
		problems += len(result.Problems)
		if len(result.Problems) == 0 {
			a.say("ok    %s", result.Subject)
		} else {
			a.say("FAIL  %s", result.Subject)
		}
		for _, text := range result.Problems {
			a.say("      %s", text)
		}
		for _, text := range result.Warnings {
			a.say("      warning: %s", text)
		}
	}
	if problems > 0 {
		return fmt.Errorf("found %s", count(problems, "problem"))
	}
	return nil
}
