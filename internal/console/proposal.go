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

// proposal is how far a change of the definitions has come. An edit and a way back both go through it.
type proposal struct {
	Base      int    // the revision that the form builds on
	Overtaken *diffs // what others have applied since the form was opened
	Problems  []problem
	Plan      *admin.Plan
	Diffs     diffs

	keys hashKeys
}

// problem has a line if it lies in the typed text.
type problem struct{ Line, Words string }

func (p *proposal) status() int {
	switch {
	case p.Overtaken != nil:
		return http.StatusConflict
	case len(p.Problems) > 0:
		return http.StatusUnprocessableEntity
	}
	return http.StatusOK
}

// object keeps an error for the page, which also keeps what was typed. It reports whether there was one.
func (p *proposal) object(err error) bool {
	if err != nil {
		for text := range strings.Lines(p.keys.scrub(err.Error())) {
			line, words := config.TypedLine(text)
			p.Problems = append(p.Problems, problem{line, words})
		}
	}
	return err != nil
}

// catchUp moves a proposal on to the latest revision. If that is not the form's, the user is shown what
// has happened meanwhile, and must ask for the plan again.
func (v *visit) catchUp(p *proposal) (err error) {
	if v.now, err = v.site.Current(v.ctx); err != nil {
		return err
	}
	base := v.number("base", 0)
	if p.Base = v.now.Revision.Number; base == int64(p.Base) {
		return nil
	}
	seen, err := v.now.Store.Revisions().Definitions(v.ctx, base)
	if err != nil {
		return err
	}
	d, err := diffsOf(seen, v.now.Revision.Definitions)
	p.Overtaken = &d
	return err
}

// propose plans a file's definitions and, if the request says so, applies them. It reports whether it has
// answered the request.
func (v *visit) propose(p *proposal, file *config.File, what string) (answered bool, err error) {
	applying := v.field("do") == "apply"
	if applying {
		v.applying.Lock()
		defer v.applying.Unlock()
		if err := v.catchUp(p); err != nil || p.Overtaken != nil {
			return false, err
		}
	}
	action := "plan"
	if applying {
		action = "apply"
	}
	if err := v.audit(action, what); err != nil {
		return false, err
	}
	plan, err := admin.Revise(v.ctx, v.now, file)
	if p.object(err) {
		return false, nil
	}
	if !applying {
		p.Plan = plan
		p.Diffs, err = diffsOf(v.now.Revision.Definitions, file.Definitions)
		return false, err
	}
	if err = admin.Apply(v.ctx, v.now, plan, v.user.Name); errors.Is(err, store.ErrConflict) {
		return false, v.catchUp(p)
	}
	if p.object(err) {
		return false, nil
	}
	v.monitor.refresh(v.ctx)
	if len(plan.Changes) == 0 {
		return true, v.done("/revisions", v.lang.say("The definitions are as they were, and the databases have all that they need."))
	}
	number := strconv.Itoa(plan.Number)
	return true, v.done("/revisions/"+number, v.lang.say("Revision %s is applied. The running processes follow it.", number))
}
