package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/rule"
)

func (a *app) export() *cobra.Command {
	return &cobra.Command{
		Use: "export", Short: "Print the current revision, with variables in place of its secrets", Args: cobra.NoArgs,
		Long: "Export prints the revision below the file's settings, so the output is a whole config once its variables are set.\n" +
			"Several hubs, the console's tasks included, make one file with \"hubs\".",
		Example: "  tidings export > revision.yaml\n  tidings export --hub east",
		RunE: a.onSelection(func(ctx context.Context, sel selection, _ []string) error {
			if len(sel.sites) == 0 {
				return errNoSite()
			}
			revisions, err := latestRevisions(ctx, sel)
			if err != nil {
				return err
			}
			file, hide := sel.in.File, new(rule.KeyHider).Hide
			if len(revisions) == 1 && len(file.Hubs) == 0 && sel.sites[0].part != nil {
				a.say("# Revision %d", revisions[0].Number)
				return file.Export(a.out, revisions[0].Definitions, hide)
			}
			if err := checkFitsOneFile(sel.sites, revisions); err != nil {
				return err
			}
			sites := make([]config.Definitions, len(revisions))
			for i, rev := range revisions {
				a.say("# Revision %d of %s", rev.Number, sel.sites[i].title())
				sites[i] = rev.Definitions
			}
			return file.ExportSites(a.out, sites, hide)
		}),
	}
}

func latestRevisions(ctx context.Context, sel selection) ([]store.Revision, error) {
	revisions := make([]store.Revision, len(sel.sites))
	for i, ref := range sel.sites {
		err := sel.withSite(ctx, ref, applied, func(s *site.Site) error {
			revisions[i] = s.Revision
			return nil
		})
		if err != nil {
			return nil, sel.named(ref, err)
		}
	}
	return revisions, nil
}

// checkFitsOneFile fails if two sites have no hub, or have a subscriber of one name.
func checkFitsOneFile(refs []siteRef, revisions []store.Revision) error {
	owners := map[string]string{}
	hubless := ""
	for i, rev := range revisions {
		if rev.Hub == nil && hubless != "" {
			return usage("one file would make one site of %s and %s, which have no hub; export each with --hub", hubless, refs[i].title())
		}
		if rev.Hub == nil {
			hubless = refs[i].title()
		}
		for _, def := range rev.Subscribers {
			if other, taken := owners[def.Name]; taken {
				return usage("%s and %s both have a subscriber %q, and a file can hold a name once; "+
					"rename one, or export each with --hub", other, refs[i].title(), def.Name)
			}
			owners[def.Name] = refs[i].title()
		}
	}
	return nil
}
