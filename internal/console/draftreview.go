package console

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/wizard"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// namedTables is how many tables a summary names.
const namedTables = 12

type reviewPage struct {
	draftFrame
	proposal
	Changes wizard.Changes
	Source  config.URL
	Targets []config.Subscriber
	YAML    diffs
	Lacking []string // the source's privileges
	Exposed []string // columns that look private
}

// Few lists the first of some names.
func (reviewPage) Few(names []string) string {
	first, omitted := firstRows(names, namedTables)
	if omitted > 0 {
		return strings.Join(first, ", ") + ", …"
	}
	return strings.Join(first, ", ")
}

// Connects reports whether a target is new, or gets another address.
func (p reviewPage) Connects(name string) bool {
	return slices.Contains(p.Changes.AddedTargets, name) || slices.Contains(p.Changes.Targets, name)
}

// review plans the draft and, if the request says so, applies it.
func (req draftRequest) review() error {
	d := req.draft
	if req.firstOpenStep() != "" {
		return req.resume()
	}
	if req.r.Method == http.MethodGet {
		req.r.Form.Del("do") // a link applies nothing
	} else if req.checkVersion() != nil || req.number("base", -1) != int64(d.Base) {
		return store.ErrDraftChanged
	}
	p := reviewPage{draftFrame: req.frame("review"), Changes: d.Changes(), Source: d.Hub.Source, Targets: d.Subscribers}
	p.Base = d.Base
	p.afterApply = req.finish
	answered, err := req.proposeDraft(&p)
	if answered || err != nil {
		return err
	}
	p.YAML = p.Diffs // shown apart from the plan, for those who ask
	p.Diffs = diffs{}
	return render(req.request, p.status(), "draft-review", p)
}

// proposeDraft is propose in a site that has the draft's source.
func (req draftRequest) proposeDraft(p *reviewPage) (answered bool, err error) {
	for _, s := range req.draft.Subscribers {
		for _, r := range s.Rules {
			p.keys.hide(r) // so that no problem quotes a key
		}
	}
	file, err := req.draft.File()
	if err != nil {
		p.addProblems(err)
		return false, nil
	}
	s, err := req.in.Draft(req.ctx, file)
	if err != nil {
		return false, err
	}
	defer s.Close()
	if s.Revision.Number != req.draft.Base {
		return false, store.ErrDraftChanged
	}
	inside := *req.request
	inside.task = &task{site: s}
	inside.current = s
	answered, err = inside.propose(&p.proposal, file, "setup")
	if answered || err != nil || p.Plan == nil {
		return answered, err
	}
	p.Exposed = req.draft.NewlyExposed(p.Plan.Entities)
	p.Lacking, err = req.lacking(s, p.Plan)
	return false, err
}

// lacking names the privileges that a plan needs in the source, and the user there lacks.
func (req draftRequest) lacking(s *site.Site, plan *admin.Plan) ([]string, error) {
	privileged, ok := s.Source.(source.Privileged)
	if !ok || len(plan.Source) == 0 {
		return nil, nil
	}
	return privileged.Lacking(req.ctx, plan.Entities)
}

// finish deletes a draft that has been applied, and goes to its task.
func (req draftRequest) finish(plan *admin.Plan) error {
	name := req.draft.Hub.Name
	if err := req.in.Store.Drafts().Delete(req.ctx, name); err != nil {
		return err
	}
	switch {
	case req.draft.IsNew():
		req.tasks.awaitProcess(req.ctx, name)
		notice := req.lang.say("The task has started. It copies the existing rows first, and then each change.")
		return req.redirect(taskRoot(name)+"/", notice)
	case len(plan.Changes) == 0:
		notice := req.lang.say("The definitions are as they were, and the databases have all that they need.")
		return req.redirect(req.link("/setup"), notice)
	}
	return req.redirect(req.link("/setup"),
		req.lang.say("Revision %s is applied. The running processes follow it.", strconv.Itoa(plan.Number)))
}
