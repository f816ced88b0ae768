package console

import (
	"errors"
	"math"
	"net/http"
	"reflect"
	"strconv"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/store"
)

type revisionsPage struct {
	Latest    int
	Revisions []store.RevisionInfo
	Pager     pager
}

func (req *request) revisions() error {
	all, err := req.current.Store.Revisions().List(req.ctx, req.number("before", math.MaxInt64), pageRows+1)
	if err != nil {
		return err
	}
	p := revisionsPage{Latest: req.current.Revision.Number}
	p.Revisions, p.Pager = pagedByNumber(req, all, func(r store.RevisionInfo) int64 { return int64(r.Number) })
	return render(req, http.StatusOK, "revisions", p)
}

type revisionPage struct {
	proposal // to return to this revision
	store.RevisionInfo
	Changes    diffs // from the revision before it
	HubChanged bool  // in something other than its entities

	defs config.Definitions
}

func (req *request) readRevision() (p revisionPage, err error) {
	number, err := strconv.ParseInt(req.r.PathValue("number"), 10, 32)
	if err != nil {
		return p, errNoPage
	}
	p.defs, err = req.current.Store.Revisions().Definitions(req.ctx, number)
	if err != nil {
		return p, err
	}
	pair, err := req.current.Store.Revisions().List(req.ctx, number+1, 2) // this revision and the one before it
	if err != nil {
		return p, err
	}
	p.RevisionInfo = pair[0]
	p.Base = req.current.Revision.Number
	var before config.Definitions
	if len(pair) == 2 {
		before, err = req.current.Store.Revisions().Definitions(req.ctx, int64(pair[1].Number))
		if errors.Is(err, store.ErrNoKey) {
			before = config.Definitions{} // it cannot be decrypted, so everything is shown as added
		} else if err != nil {
			return p, err
		}
	}
	if before.Hub != nil && p.defs.Hub != nil {
		was := *before.Hub
		was.Entities = p.defs.Hub.Entities
		p.HubChanged = !reflect.DeepEqual(was, *p.defs.Hub)
	}
	p.Changes, err = diffsOf(before, p.defs)
	return p, err
}

func (req *request) revision() error {
	p, err := req.readRevision()
	if err != nil {
		return err
	}
	return render(req, http.StatusOK, "revision", p)
}

// restore makes a new revision with the entities and subscribers of an old one.
func (req *request) restore() error {
	p, err := req.readRevision()
	if err != nil {
		return err
	}
	if err := req.rebase(&p.proposal); err != nil {
		return err
	}
	if p.Conflict != nil {
		return render(req, p.status(), "revision", p)
	}
	file, err := admin.Restored(req.ctx, req.current, p.defs)
	if err != nil {
		p.addProblems(err)
		return render(req, p.status(), "revision", p)
	}
	answered, err := req.propose(&p.proposal, file, "return to revision "+strconv.Itoa(p.Number))
	if answered || err != nil {
		return err
	}
	return render(req, p.status(), "revision", p)
}
