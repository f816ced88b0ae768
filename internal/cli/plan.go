package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/source"
)

func (a *app) plan() *cobra.Command {
	var folder string
	var publish []string
	cmd := &cobra.Command{
		Use: "plan", Short: "Show the SQL and the revision that apply would make", Args: cobra.NoArgs,
		Example: "  tidings plan\n  tidings plan --scripts ddl/   # one script for each database's administrator",
		RunE: a.onSelection(func(ctx context.Context, sel selection, _ []string) error {
			refs, err := a.sitesToApply(ctx, sel, publish)
			if err != nil {
				return err
			}
			if len(refs) != 1 {
				if err := a.planStore(ctx, sel.in, folder); err != nil {
					return err
				}
			}
			return a.eachSite(ctx, refs, func(ctx context.Context, a *app, ref siteRef) error {
				return sel.withSite(ctx, ref, drafted, func(s *site.Site) error { return a.planSite(ctx, s, folder, publish) })
			})
		}),
	}
	cmd.Flags().StringVar(&folder, "scripts", "", "write the SQL to files in this `folder`")
	publishFlag(cmd, &publish)
	return cmd
}

// planStore shows the store's script, which several sites share and which must run once.
func (a *app) planStore(ctx context.Context, in *site.Installation, folder string) error {
	statements, err := in.Store.Plan(ctx)
	if err != nil || len(statements) == 0 {
		return err
	}
	text := "-- In the store, " + in.File.Store.String() + "\n\n" + joinStatements(statements)
	return a.showScript(script{name: "store.sql", text: text}, folder)
}

func (a *app) planSite(ctx context.Context, s *site.Site, folder string, publish []string) error {
	p, err := admin.NewPlan(ctx, s, s.File, publish...)
	if err != nil {
		return err
	}
	if p.Obstacle != nil {
		a.summarize(p, "-- ", "would be")
		if p.Partial {
			return p.Obstacle
		}
		return nil
	}
	if a.oneOfSeveral {
		p.Store = nil // planStore has shown it
	}
	if a.oneOfSeveral && folder != "" {
		folder = filepath.Join(folder, s.Store.Name)
	}
	for _, script := range scripts(s, p) {
		if err := a.showScript(script, folder); err != nil {
			return err
		}
	}
	if rows, bytes := p.StoreBytes(); p.Hub != nil {
		a.say("-- The store is the schema tidings_store in %s. It holds a copy of the published records:", s.File.Store)
		a.say("-- about %s for %s, and up to half as much for the log of their first load, which is kept for %s.",
			formatSize(bytes), count(rows, "record"), p.Hub.Archive.KeepLog)
	} else {
		a.say("-- The store is the schema tidings_store in %s. It holds the revisions and the history, and no records.", s.File.Store)
	}
	a.summarize(p, "-- ", "would be")
	a.sayNeededFlags(p)
	return nil
}

// showScript prints a script or, given a folder, writes it there.
func (a *app) showScript(s script, folder string) error {
	if folder == "" {
		a.say("%s", s.text)
		return nil
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	path := filepath.Join(folder, s.name)
	if err := os.WriteFile(path, []byte(s.text), 0o644); err != nil {
		return err
	}
	a.say("-- Wrote %s.", path)
	return nil
}

func publishFlag(cmd *cobra.Command, publish *[]string) {
	cmd.Flags().StringArrayVar(publish, "publish", nil, "publish the held column `ENTITY.COLUMN`; may be repeated")
}

type script struct{ name, text string }

func scripts(s *site.Site, p *admin.Plan) (all []script) {
	add := func(name, title, sql string) {
		if sql != "" {
			all = append(all, script{name: name, text: "-- In " + title + "\n\n" + sql})
		}
	}
	add("store.sql", "the store, "+s.File.Store.String(), joinStatements(p.Store))
	if own, ok := s.Source.(source.Scripter); ok {
		add("source.sql", "the source, "+p.Hub.Source.String(), own.Script(p.Source))
	} else if p.Hub != nil {
		add("source.sql", "the source, "+p.Hub.Source.String(), joinStatements(p.Source))
	}
	for _, t := range p.Targets {
		add("target-"+t.Subscriber.Name+".sql", "the target of "+t.Subscriber.Name+", "+t.Subscriber.Target.String(),
			joinStatements(t.Statements))
	}
	return all
}

func joinStatements(statements []string) string {
	var sql strings.Builder
	for _, statement := range statements {
		sql.WriteString(strings.TrimRight(statement, "; \n") + ";\n")
	}
	return sql.String()
}
