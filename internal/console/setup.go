package console

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/wizard"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/source"
)

// listedTables is how many tables the setup page names.
const listedTables = 40

type setupPage struct {
	Name      string
	DraftRoot string
	Source    config.URL // empty if the task has no source database, and so no drafts
	Tables    []source.Entity
	Unlisted  int
	Targets   []setupTarget
	Pager     pager
	InFile    bool // the config file defines the task
	HasDraft  bool

	RemovalProblem string
	RemovalFailure string // of a server
}

type setupTarget struct {
	config.Subscriber
	HasFields bool
}

func (req *request) setup() error { return req.renderSetup(http.StatusOK, setupPage{}) }

func (req *request) renderSetup(status int, p setupPage) error {
	revision := req.current.Revision
	p.Name = req.taskName()
	p.DraftRoot = draftRoot(p.Name)
	p.Tables, p.Unlisted = firstRows(revision.Entities, listedTables)
	var subscribers []config.Subscriber
	subscribers, p.Pager = pageOf(req, revision.Subscribers)
	for _, s := range subscribers {
		p.Targets = append(p.Targets, setupTarget{Subscriber: s, HasFields: wizard.HasFields(s.Target)})
	}
	p.InFile = revision.Hub == nil ||
		slices.ContainsFunc(req.in.File.Sites(), func(part *config.File) bool { return part.Hub != nil && part.Hub.Name == p.Name })
	if revision.Hub != nil {
		p.Source = revision.Hub.Source
	}
	draft, err := wizard.Open(req.ctx, req.in, p.Name)
	switch {
	case errors.Is(err, wire.ErrNotFound):
	case isUnusableDraft(err):
		p.HasDraft = true
	case err != nil:
		return err
	default:
		p.HasDraft = draft.Changed()
	}
	return render(req, status, "setup", p)
}

// removeTask takes a task out of its source and the store. Its targets keep their rows.
func (req *request) removeTask() error {
	name := req.taskName()
	if req.field("confirm") != name {
		problem := req.lang.say("Nothing was removed. Type the task's name exactly: %s", name)
		return req.renderSetup(http.StatusUnprocessableEntity, setupPage{RemovalProblem: problem})
	}
	req.applying.Lock()
	defer req.applying.Unlock()
	if err := req.audit("remove a task", name); err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(req.ctx), actionTimeout) // a closed tab must not leave it half removed
	defer stop()
	if err := admin.Remove(ctx, req.current, req.field("leave-source") != ""); err != nil {
		return req.renderSetup(http.StatusBadGateway, setupPage{RemovalFailure: err.Error()})
	}
	if err := req.in.Store.Drafts().Delete(ctx, name); err != nil {
		return err
	}
	if err := req.workflows.Unschedule(ctx, req.current); err != nil {
		return req.warn("/tasks", req.lang.say("The task %s is removed, but its Schedules remain. Delete them in Temporal's UI.", name))
	}
	return req.redirect("/tasks", req.lang.say("The task %s is removed. Its targets keep their rows.", name))
}
