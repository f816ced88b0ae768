package console

import (
	"errors"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/store"
)

// proposal is the state of a change to the definitions that is not applied yet: an edit, or a return to an earlier revision.
type proposal struct {
	Base      int                // the revision that the form builds on
	Opened    int                // the revision that it was opened at, if that is an earlier one
	Conflict  *diffs             // what others have applied since the form was last shown
	Meanwhile []store.Authorship // the revisions after Opened, until a plan says which of them it would undo
	Problems  []problem
	Plan      *admin.Plan
	View      planView
	Diffs     diffs

	keys       hashKeys
	afterApply func(*admin.Plan) error // if set, it answers a request that has applied the plan
}

// problem is one reason why a proposal cannot be applied. Line is empty unless the problem is in the typed text.
type problem struct{ Line, Message string }

func (p *proposal) status() int {
	switch {
	case p.Conflict != nil, p.View.Replaced:
		return http.StatusConflict
	case len(p.Problems) > 0, p.View.Unaccepted:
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
	if req.site.Revision.Number == 0 { // a new task
		return nil
	}
	req.current, err = req.site.Current(req.ctx)
	if err != nil {
		return err
	}
	p.Base = req.current.Revision.Number
	base := req.number("base", 0)
	if opened := min(base, req.number("opened", base)); opened < int64(p.Base) {
		p.Opened = int(opened)
		p.Meanwhile, err = req.current.Store.Revisions().Authors(req.ctx, p.Opened)
		if err != nil {
			return err
		}
	}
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
	plan, err := req.revise(p, file)
	if err != nil {
		p.addProblems(err)
	} else if err := req.showPlan(p, plan, file.Definitions); err != nil {
		return false, err
	}
	if !applying {
		return false, req.record(store.AuditEntry{Action: string(phrase("plan")), Object: what, Refused: len(p.Problems) > 0})
	}
	saved := len(p.Problems) == 0 && req.consents(p)
	if saved {
		saved, err = req.applyPlan(p)
		if err != nil {
			return false, err
		}
	}
	entry := store.AuditEntry{Action: string(phrase("apply")), Object: what, Refused: !saved}
	if saved && plan.Prunes {
		entry.Object += ", with prune"
	}
	if saved && len(plan.Changes) > 0 {
		entry.Revision = plan.Number
	}
	if err := req.record(entry); err != nil || !saved {
		return false, err
	}
	if p.afterApply != nil {
		return true, p.afterApply(plan)
	}
	req.monitor.refresh(req.ctx)
	if len(plan.Changes) == 0 {
		notice := req.lang.say("The definitions are as they were, and the databases have all that they need.")
		return true, req.redirect(req.link("/revisions"), notice)
	}
	number := strconv.Itoa(plan.Number)
	notice := req.lang.say("Revision %s is applied. The running processes follow it.", number)
	return true, req.redirect(req.link("/revisions/"+number), notice)
}

// revise plans a proposal's definitions, with what they would undo of the revisions since the form was opened.
func (req *request) revise(p *proposal, file *config.File) (*admin.Plan, error) {
	if err := req.confine(file); err != nil {
		return nil, err
	}
	plan, err := admin.Revise(req.ctx, req.current, file)
	if err != nil || p.Opened == 0 {
		return plan, err
	}
	return plan, plan.FindUndoneSince(req.ctx, req.current, p.Opened)
}

// applyPlan applies the plan that the user has consented to. If that fails, p says why.
func (req *request) applyPlan(p *proposal) (saved bool, err error) {
	plan := p.Plan
	p.Plan = nil
	plan.Accept(plan.RiskKinds()...)
	plan.Address, _, _ = net.SplitHostPort(req.r.RemoteAddr)
	plan.Prunes = req.field("prune") == "true"
	err = admin.Apply(req.ctx, req.current, plan, req.user.Name)
	if errors.Is(err, store.ErrConflict) {
		return false, req.rebase(p)
	}
	if err != nil {
		p.addProblems(err)
	}
	return err == nil, nil
}
