package cli

import (
	"context"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/rule"
)

func (a *app) plan() *cobra.Command {
	var folder string
	var publish []string
	cmd := &cobra.Command{
		Use: "plan", Short: "Show the SQL and the revision that apply would make", Args: cobra.NoArgs,
		Example: "  tidings plan\n  tidings plan --scripts ddl/   # one script for each database's administrator",
		RunE: a.onSite(site.Draft, func(ctx context.Context, s *site.Site, _ []string) error {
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
			for _, script := range scripts(s, p) {
				if folder == "" {
					a.say("%s", script.text)
					continue
				}
				if err := os.MkdirAll(folder, 0o755); err != nil {
					return err
				}
				if err := os.WriteFile(filepath.Join(folder, script.name), []byte(script.text), 0o644); err != nil {
					return err
				}
				a.say("-- Wrote %s.", filepath.Join(folder, script.name))
			}
			if rows, bytes := p.StoreBytes(); p.Hub != nil {
				a.say("-- The store is the schema tidings_store in %s. It holds a copy of the published records:", s.File.Store)
				a.say("-- about %s for %s, and as much again for the log of their first load, which is kept for %s.",
					formatSize(bytes), count(rows, "record"), p.Hub.Archive.KeepLog)
			} else {
				a.say("-- The store is the schema tidings_store in %s. It holds the revisions and the history, and no records.",
					s.File.Store)
			}
			a.summarize(p, "-- ", "would be")
			return nil
		}),
	}
	cmd.Flags().StringVar(&folder, "scripts", "", "write the SQL to files in this `folder`")
	publishFlag(cmd, &publish)
	return cmd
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

func (a *app) apply() *cobra.Command {
	var publish []string
	cmd := &cobra.Command{
		Use: "apply", Short: "Install capture, and save the definitions as a revision", Args: cobra.NoArgs,
		Long:    "Apply makes what plan shows. It never prompts, is safe to repeat, and running processes follow the new revision.",
		Example: "  tidings apply -c tidings.yaml\n  tidings apply --publish student.nickname   # a column that the table has gained",
		RunE: a.onSite(site.Draft, func(ctx context.Context, s *site.Site, _ []string) error {
			return a.planAndApply(ctx, s, publish)
		}),
	}
	publishFlag(cmd, &publish)
	return cmd
}

func (a *app) planAndApply(ctx context.Context, s *site.Site, publish []string) error {
	p, err := admin.NewPlan(ctx, s, s.File, publish...)
	if err != nil {
		return err
	}
	if err := admin.Apply(ctx, s, p, author()); err != nil {
		return err
	}
	for _, name := range s.Ignored {
		a.tell("warning: %s", store.PromotedText(name))
	}
	a.summarize(p, "", "is")
	return nil
}

// maxListed bounds each list in the summary of a plan.
const maxListed = 30

// summarize prints what a plan changes. Each line starts with prefix, and verb is "is" or "would be".
func (a *app) summarize(p *admin.Plan, prefix, verb string) {
	if p.Obstacle != nil && !p.Partial {
		a.tell("warning: only grants change, and any other change would be refused:\n%v", p.Obstacle)
	}
	for _, t := range p.Targets {
		for _, warning := range t.Warnings {
			a.tell("warning: subscriber %s: %s", t.Subscriber.Name, printable(warning))
		}
		if t.Unchecked != nil {
			a.tell("warning: the rules of %s are not checked, and it stalls until this is fixed: %v", t.Subscriber.Name, t.Unchecked)
		}
	}
	switch {
	case p.Idle():
		a.say("%sNothing to do: revision %d is in place.", prefix, p.Number-1)
	case len(p.Changes) == 0:
		a.say("%sThe definitions are those of revision %d, and what the databases lacked %s installed.", prefix, p.Number-1, verb)
	default:
		a.say("%sRevision %d %s saved:", prefix, p.Number, verb)
	}
	for _, change := range p.Changes[:min(len(p.Changes), maxListed)] {
		a.say("%s  %s", prefix, printable(change))
	}
	if len(p.Changes) > maxListed {
		a.say("%s  and %d more", prefix, len(p.Changes)-maxListed)
	}
	if p.Partial {
		a.say("%sThat is only what revokes or narrows grants. The rest cannot be applied.", prefix)
	}
	for _, note := range p.Unpublished {
		a.say("%sNote: %s", prefix, printable(note))
	}
	for _, e := range p.Entities {
		for _, column := range e.Held {
			a.say("%sEntity %s: %s", prefix, e.Name, printable(source.HeldColumn(e.Name, column)))
		}
	}
	a.sayEffects(p, prefix)
}

// author names the user who runs the command, as USER@HOST.
func author() string {
	host, _ := os.Hostname()
	if u, err := user.Current(); err == nil {
		return u.Username + "@" + host
	}
	return host
}

func (a *app) export() *cobra.Command {
	return &cobra.Command{
		Use: "export", Short: "Print the current revision, with variables in place of its secrets", Args: cobra.NoArgs,
		Long:    "Export prints the revision below the file's settings, so the output is a whole config once its variables are set.",
		Example: "  tidings export > revision.yaml",
		RunE: a.onSite(site.Open, func(_ context.Context, s *site.Site, _ []string) error {
			a.say("# Revision %d", s.Revision.Number)
			return s.File.Export(a.out, s.Revision.Definitions, new(rule.KeyHider).Hide)
		}),
	}
}
