package cli

import (
	"context"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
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
		a.say("-- about %s for %s, and as much again for the log of their first load, which is kept for %s.",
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
		return sel.withSite(ctx, ref, drafted, func(s *site.Site) error { return apply(ctx, a, s) })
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

// maxListed bounds each list in the summary of a plan.
const maxListed = 30

// summarize prints what a plan changes. Each line starts with prefix, and verb is "is" or "would be".
func (a *app) summarize(p *admin.Plan, prefix, verb string) {
	for _, warning := range p.Warnings() {
		a.tell("warning: %s", printableLines(warning.String()))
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
	for _, note := range p.Notes() {
		a.say("%s%s", prefix, printable(note.String()))
	}
	for _, e := range p.Entities {
		for _, column := range e.Held {
			a.say("%sEntity %s: %s", prefix, e.Name, printable(source.HeldColumn(e.Name, column)))
		}
	}
	a.sayEffects(p, prefix)
	a.sayRisks(p, prefix)
}

// author names the user who runs the command, as USER@HOST.
func author() string {
	host, _ := os.Hostname()
	if u, err := user.Current(); err == nil {
		return u.Username + "@" + host
	}
	return host
}
