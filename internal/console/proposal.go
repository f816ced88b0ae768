package console

import (
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/store"
)

// proposal is the state of a change to the definitions that is not applied yet: an edit, or a return to an earlier revision.
type proposal struct {
	Base     int    // the revision that the form builds on
	Conflict *diffs // what others have applied since the form was opened
	Problems []problem
	Plan     *admin.Plan
	Diffs    diffs

	keys hashKeys
}

// problem is one reason why a proposal cannot be applied. Line is empty unless the problem is in the typed text.
type problem struct{ Line, Message string }

func (p *proposal) status() int {
	switch {
	case p.Conflict != nil:
		return http.StatusConflict
	case len(p.Problems) > 0:
		return http.StatusUnprocessableEntity
	}
	return http.StatusOK
}

// addProblems shows an error on the form's own page, so that the user does not lose what was typed.
func (p *proposal) addProblems(err error) {
	for text := range strings.Lines(p.keys.scrub(err.Error())) {
		line, message := config.TypedLine(text)
		p.Problems = append(p.Problems, problem{Line: line, Message: message})
	}
}

// rebase bases a proposal on the latest revision. If the form was opened at an older one, it sets p.Conflict: the user
// is shown what has changed meanwhile, and must ask for the plan again.
func (req *request) rebase(p *proposal) (err error) {
	req.current, err = req.site.Current(req.ctx)
	if err != nil {
		return err
	}
	p.Base = req.current.Revision.Number
	base := req.number("base", 0)
	if base == int64(p.Base) {
		return nil
	}
	seen, err := req.current.Store.Revisions().Definitions(req.ctx, base)
	if err != nil {
		return err
	}
	d, err := diffsOf(seen, req.current.Revision.Definitions)
	p.Conflict = &d
	return err
}

// propose plans a file's definitions and, if the request says so, applies them. It reports whether it has
// answered the request.
func (req *request) propose(p *proposal, file *config.File, what string) (answered bool, err error) {
	applying := req.field("do") == "apply"
	if applying {
		req.applying.Lock()
		defer req.applying.Unlock()
		if err := req.rebase(p); err != nil {
			return false, err
		}
		if p.Conflict != nil {
			return false, nil
		}
	}
	action := "plan"
	if applying {
		action = "apply"
	}
	if err := req.audit(action, what); err != nil {
		return false, err
	}
	plan, err := admin.Revise(req.ctx, req.current, file)
	if err != nil {
		p.addProblems(err)
		return false, nil
	}
	if !applying {
		p.Plan = plan
		p.Diffs, err = diffsOf(req.current.Revision.Definitions, file.Definitions)
		return false, err
	}
	err = admin.Apply(req.ctx, req.current, plan, req.user.Name)
	if errors.Is(err, store.ErrConflict) {
		return false, req.rebase(p)
	}
	if err != nil {
		p.addProblems(err)
		return false, nil
	}
	req.monitor.refresh(req.ctx)
	if len(plan.Changes) == 0 {
		return true,
			req.redirect(req.link("/revisions"), req.lang.say("The definitions are as they were, and the databases have all that they need."))
	}
	number := strconv.Itoa(plan.Number)
	return true, req.redirect(req.link("/revisions/"+number), req.lang.say("Revision %s is applied. The running processes follow it.", number))
}
