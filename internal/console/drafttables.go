package console

import (
	"errors"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/wizard"
)

type tablesPage struct {
	draftFrame
	Tables  []wizard.Table
	Keyless bool // some table is

	Problem string
	Skipped []string
	Failure string // of a server
}

func (req draftRequest) tablesForm() error {
	if open := req.firstOpenStep(); open == "source" || open == "target" {
		return req.resume()
	}
	return req.renderTables(http.StatusOK, tablesPage{})
}

func (req draftRequest) renderTables(status int, p tablesPage) (err error) {
	p.draftFrame = req.frame("tables")
	p.Tables, err = req.draft.Tables(req.ctx)
	if err != nil {
		p.Failure = err.Error()
		status = http.StatusBadGateway
	}
	slices.SortFunc(p.Tables, func(a, b wizard.Table) int { return strings.Compare(sortName(a.Table), sortName(b.Table)) })
	p.Keyless = slices.ContainsFunc(p.Tables, func(t wizard.Table) bool { return t.Keyless })
	return render(req.request, status, "draft-tables", p)
}

func sortName(table string) string { return strings.ToLower(strings.TrimLeft(table, "\"`")) }

func (req draftRequest) chooseTables() error {
	if err := req.checkVersion(); err != nil {
		return err
	}
	chosen := req.r.PostForm["table"]
	if len(chosen) == 0 && req.draft.Hub.Tables == nil {
		return req.renderTables(http.StatusUnprocessableEntity, tablesPage{Problem: req.lang.say("Tick at least one table.")})
	}
	edited := req.draft.Clone()
	skipped, err := edited.Choose(req.ctx, chosen)
	if err != nil {
		return req.renderTables(http.StatusBadGateway, tablesPage{Failure: err.Error()})
	}
	req.draft = edited
	if err := req.save(); err != nil {
		return err
	}
	if len(skipped) > 0 {
		return req.renderTables(http.StatusUnprocessableEntity, tablesPage{Skipped: skipped})
	}
	return req.redirect(req.stepLink("mapping"), "")
}

type mappingsPage struct {
	draftFrame
	Subscriber config.Subscriber
	Targets    []string
	Unused     []string // the target's tables that no rule writes
	Failure    string   // of a server

	Search        string
	OnlyAttention bool
	Mappings      []wizard.Mapping
	Pager         pager

	Total, Created, Existing, Attention, Blocked int
}

// Mappable reports whether a table's rule can be drafted for the target.
func (p mappingsPage) Mappable() bool { return wizard.Mappable(p.Subscriber) }

// chosenSubscriber returns the subscriber that the request names, or else the first.
func (req draftRequest) chosenSubscriber() *config.Subscriber {
	if req.field("subscriber") == "" && len(req.draft.Subscribers) > 0 {
		return &req.draft.Subscribers[0]
	}
	return req.draft.Subscriber(req.field("subscriber"))
}

// mappings shows where each table goes in one target. Those that need attention come first.
func (req draftRequest) mappings() error {
	if req.firstOpenStep() != "" {
		return req.resume()
	}
	if len(req.draft.Subscribers) == 0 {
		return req.redirect(req.stepLink("review"), "")
	}
	s := req.chosenSubscriber()
	if s == nil {
		return errNoPage
	}
	p := mappingsPage{
		draftFrame: req.frame("mapping"), Subscriber: *s, Search: req.field("search"), OnlyAttention: req.field("attention") != "",
	}
	for _, other := range req.draft.Subscribers {
		p.Targets = append(p.Targets, other.Name)
	}
	all, err := req.draft.Mappings(req.ctx, *s)
	if err != nil {
		p.Failure = err.Error()
		return render(req.request, http.StatusBadGateway, "draft-mapping", p)
	}
	p.Unused, _ = req.draft.TargetTables(req.ctx, *s) // only suggestions: a name can be typed without them
	p.count(all)
	all = slices.DeleteFunc(all, func(m wizard.Mapping) bool {
		matches := strings.Contains(strings.ToLower(m.SourceTable+"\n"+m.TargetTable), strings.ToLower(p.Search))
		return !matches || p.OnlyAttention && !m.NeedsAttention()
	})
	slices.SortStableFunc(all, func(a, b wizard.Mapping) int { return urgency(b) - urgency(a) })
	p.Mappings, p.Pager = pageOf(req.request, all)
	return render(req.request, http.StatusOK, "draft-mapping", p)
}

func urgency(m wizard.Mapping) int {
	switch {
	case m.Blocked():
		return 2
	case m.NeedsAttention():
		return 1
	}
	return 0
}

func (p *mappingsPage) count(all []wizard.Mapping) {
	for _, m := range all {
		if m.Rule < 0 {
			continue
		}
		p.Total++
		if m.Exists {
			p.Existing++
		} else if !m.Blocked() {
			p.Created++
		}
		if m.Blocked() {
			p.Blocked++
		} else if m.NeedsAttention() {
			p.Attention++
		}
	}
}

// changeMapping handles a table's buttons: leave it out of a target, or draft its rule anew.
func (req draftRequest) changeMapping() error {
	if err := req.checkVersion(); err != nil {
		return err
	}
	s := req.chosenSubscriber()
	if s == nil {
		return errNoPage
	}
	if req.field("do") == "all" {
		return req.mapAll(s)
	}
	back := req.stepLink("mapping", "subscriber", s.Name)
	if req.field("do") == "table" {
		return req.retarget(s)
	}
	entity := req.field("entity")
	wizard.LeaveOut(s, entity)
	if req.field("do") == "match" {
		if err := req.draft.Map(req.ctx, s, func(e config.Entity) bool { return e.Name == entity }); err != nil {
			return err
		}
	}
	if len(s.Rules) == 0 {
		return req.warn(back, req.lang.say("A target needs at least one table."))
	}
	if err := req.save(); err != nil {
		return err
	}
	return req.redirect(back, "")
}

// retarget sends a table to another one of the target, and shows it alone with what then needs attention.
func (req draftRequest) retarget(s *config.Subscriber) error {
	name := req.field("table")
	err := req.draft.Retarget(req.ctx, s, int(req.number("rule", math.MaxInt32)), name)
	back := req.stepLink("mapping", "subscriber", s.Name)
	switch {
	case errors.Is(err, wizard.ErrTableName):
		return req.warn(back, req.lang.say("Nothing was changed. The target cannot have a table of this name."))
	case errors.Is(err, wizard.ErrTableUsed):
		return req.warn(back, req.lang.say("Nothing was changed. Another table already goes to %s.", name))
	case err != nil:
		return err
	}
	if err := req.save(); err != nil {
		return err
	}
	return req.redirect(req.stepLink("mapping", "subscriber", s.Name, "search", name), "")
}

// mapAll gives a target every table, and shows the result.
func (req draftRequest) mapAll(s *config.Subscriber) error {
	if err := req.draft.MapAll(req.ctx, s); err != nil {
		return err
	}
	if err := req.save(); err != nil {
		return err
	}
	return req.redirect(req.stepLink("mapping", "subscriber", s.Name), "")
}
