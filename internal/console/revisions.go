package console

import (
	"errors"
	"math"
	"net/http"
	"reflect"
	"strconv"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
)

type revisionsPage struct {
	Latest    int
	Revisions []store.Authorship
	Pager     pager
}

func (v *visit) revisions() error {
	all, err := v.now.Store.Revisions().List(v.ctx, v.number("before", math.MaxInt64), pageRows+1)
	if err != nil {
		return err
	}
	p := revisionsPage{Latest: v.now.Revision.Number}
	p.Revisions, p.Pager = numbered(v, all, func(r store.Authorship) int64 { return int64(r.Number) })
	return render(v, http.StatusOK, "revisions", p)
}

type revisionPage struct {
	proposal // of the way back to it
	store.Authorship
	Changes    diffs // from the revision before it
	HubChanged bool  // in something other than its entities

	defs config.Definitions
}

func (v *visit) readRevision() (p revisionPage, err error) {
	number, err := strconv.ParseInt(v.r.PathValue("number"), 10, 32)
	if err != nil {
		return p, errNoPage
	}
	if p.defs, err = v.now.Store.Revisions().Definitions(v.ctx, number); err != nil {
		return p, err
	}
	pair, err := v.now.Store.Revisions().List(v.ctx, number+1, 2)
	if err != nil {
		return p, err
	}
	var before config.Definitions
	if p.Authorship, p.Base = pair[0], v.now.Revision.Number; len(pair) == 2 {
		before, err = v.now.Store.Revisions().Definitions(v.ctx, int64(pair[1].Number))
		if errors.Is(err, store.ErrNoKey) {
			before = config.Definitions{} // so all is shown as added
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

func (v *visit) revision() error {
	p, err := v.readRevision()
	if err != nil {
		return err
	}
	return render(v, http.StatusOK, "revision", p)
}

// restore makes a new revision with the entities and subscribers of an old one.
func (v *visit) restore() error {
	p, err := v.readRevision()
	if err == nil {
		err = v.catchUp(&p.proposal)
	}
	if err != nil {
		return err
	}
	if file, err := v.now.File.Restored(v.now.Revision.Definitions, p.defs); p.Overtaken == nil && !p.object(err) {
		if answered, err := v.propose(&p.proposal, file, "return to revision "+strconv.Itoa(p.Number)); answered || err != nil {
			return err
		}
	}
	return render(v, p.status(), "revision", p)
}
