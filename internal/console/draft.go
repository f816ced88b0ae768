package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/setup/wizard"
	"github.com/tidings/tidings/internal/store"
)

// draftRoutes are the steps that set up a task. They change only its draft, until the review applies that.
// An account that is limited to some tasks names no connection.
func draftRoutes() []route {
	return []route{
		{"GET /new-task", superuser, (*request).newTaskForm},
		{"POST /new-task", superuser, (*request).newTask},
		{"POST /drafts/{task}/discard", owner, (*request).discardDraft},

		{"GET /drafts/{task}/{$}", owner, inDraft(draftRequest.resume)},
		{"GET /drafts/{task}/source", superuser, inDraft(draftRequest.sourceForm)},
		{"POST /drafts/{task}/source", superuser, inDraft(draftRequest.setSource)},
		{"GET /drafts/{task}/target", superuser, inDraft(draftRequest.targetForm)},
		{"POST /drafts/{task}/target", superuser, inDraft(draftRequest.setTarget)},
		{"POST /drafts/{task}/remove-target", owner, inDraft(draftRequest.removeTarget)},
		{"GET /drafts/{task}/tables", owner, inDraft(draftRequest.tablesForm)},
		{"POST /drafts/{task}/tables", owner, inDraft(draftRequest.chooseTables)},
		{"GET /drafts/{task}/mapping", owner, inDraft(draftRequest.mappings)},
		{"POST /drafts/{task}/mapping", owner, inDraft(draftRequest.changeMapping)},
		{"GET /drafts/{task}/subscribers/{name}/rules", owner, inDraftMapper(mapper.rules)},
		{"GET /drafts/{task}/subscribers/{name}/rules/{index}", owner, inDraftMapper(mapper.grid)},
		{"POST /drafts/{task}/subscribers/{name}/rules/{index}", owner, inDraftMapper(mapper.grid)},
		{"POST /drafts/{task}/subscribers/{name}/sheet", owner, inDraftMapper(mapper.sheet)},
		{"GET /drafts/{task}/review", owner, inDraft(draftRequest.review)},
		{"POST /drafts/{task}/review", owner, inDraft(draftRequest.review)},
	}
}

// draftRequest is a request for a page of a draft. If the task is applied, it is a request of that task too.
type draftRequest struct {
	*request
	draft *wizard.Draft
}

func draftRoot(name string) string { return "/drafts/" + url.PathEscape(name) }

func (req draftRequest) stepLink(step string, query ...string) string {
	return link(draftRoot(req.draft.Hub.Name)+"/"+step, query...)
}

// inDraft wraps a handler so that it runs in the draft that the address names.
func inDraft(handle func(draftRequest) error) func(*request) error {
	return func(req *request) error {
		outer := req.ctx
		defer func() { req.ctx = outer }() // a refusal is audited after this returns
		var stop context.CancelFunc
		req.ctx, stop = context.WithTimeout(req.r.Context(), actionTimeout) // a page may describe hundreds of tables
		defer stop()
		name, err := req.enterDraft()
		if err != nil {
			return err
		}
		draft, err := wizard.Open(req.ctx, req.in, name)
		if isUnusableDraft(err) {
			return render(req, http.StatusConflict, "draft-unusable", draftRoot(name))
		}
		if err != nil {
			return err
		}
		inside := draftRequest{request: req, draft: draft}
		if !inside.mayUseDraft() {
			return errOthersDraft
		}
		err = handle(inside)
		if errors.Is(err, store.ErrDraftChanged) {
			return req.warn(req.r.URL.RequestURI(),
				req.lang.say("The draft was changed in another window, so this step was not taken. Check this page, and try again."))
		}
		return err
	}
}

func isUnusableDraft(err error) bool {
	return errors.Is(err, wizard.ErrTaken) || errors.Is(err, store.ErrNoKey)
}

// enterDraft checks that the user may edit the task that the address names, and enters it if it is applied.
func (req *request) enterDraft() (name string, err error) {
	name = req.r.PathValue("task")
	if slices.ContainsFunc(req.visible, func(s store.Site) bool { return s.Name == name }) {
		return name, req.enter(name)
	}
	if !req.may(superuser) {
		return name, errForbidden
	}
	return name, nil
}

// checkVersion fails if the posted form showed another version of the draft.
func (req draftRequest) checkVersion() error {
	if req.number("version", -1) != int64(req.draft.Version) {
		return store.ErrDraftChanged
	}
	return nil
}

func (req draftRequest) save() error {
	if !req.mayUseDraft() {
		return errOverreach
	}
	return req.draft.Save(req.ctx, req.user.Name)
}

// draftFrame is what every step's page knows.
type draftFrame struct {
	Task      string
	Root      string
	Version   int
	New       bool
	Overtaken string
	Steps     []step
}

type step struct {
	Title   phrase
	Path    string // empty while an earlier step is not done
	Current bool
}

// frame describes the draft for the page of a step.
func (req draftRequest) frame(current string) draftFrame {
	d := req.draft
	f := draftFrame{
		Task: d.Hub.Name, Root: draftRoot(d.Hub.Name), Version: d.Version, New: d.IsNew(), Overtaken: strings.Join(d.Overtaken, ", "),
	}
	reachable := true
	for _, s := range []struct {
		name  string
		title phrase
		needs rights
	}{
		{"source", phrase("Source"), superuser},
		{"target", phrase("Target"), superuser},
		{"tables", phrase("Tables"), owner},
		{"mapping", phrase("Mapping"), owner},
		{"review", phrase("Review"), owner},
	} {
		entry := step{Title: s.title, Current: s.name == current}
		if reachable {
			entry.Path = req.stepLink(s.name)
		}
		if req.may(s.needs) {
			f.Steps = append(f.Steps, entry)
		}
		reachable = reachable && s.name != req.firstOpenStep()
	}
	return f
}

// firstOpenStep names the first step that a new task still lacks, or returns "".
func (req draftRequest) firstOpenStep() string {
	switch d := req.draft; {
	case !d.IsNew():
		return ""
	case d.Hub.Source == "":
		return "source"
	case len(d.Subscribers) == 0:
		return "target"
	case len(d.Hub.Entities) == 0:
		return "tables"
	}
	return ""
}

// resume goes to the step where the work was left.
func (req draftRequest) resume() error {
	if open := req.firstOpenStep(); open != "" {
		return req.redirect(req.stepLink(open), "")
	}
	return req.redirect(req.stepLink("mapping"), "")
}

type newTaskPage struct {
	Name, Problem string
	Drafts        []unfinishedTask
}

type unfinishedTask struct {
	store.DraftInfo
	Root string
}

// unfinishedTasks lists the drafts of the tasks that have never been applied.
func (req *request) unfinishedTasks() (tasks []unfinishedTask, err error) {
	if !req.may(superuser) {
		return nil, nil
	}
	drafts, err := req.in.Store.Drafts().List(req.ctx)
	for _, d := range drafts {
		if !slices.ContainsFunc(req.visible, func(s store.Site) bool { return s.Name == d.Name }) {
			tasks = append(tasks, unfinishedTask{DraftInfo: d, Root: draftRoot(d.Name)})
		}
	}
	return tasks, err
}

func (req *request) newTaskForm() error { return req.renderNewTask(http.StatusOK, "") }

func (req *request) renderNewTask(status int, problem string) error {
	drafts, err := req.unfinishedTasks()
	if err != nil {
		return err
	}
	return render(req, status, "draft-new", newTaskPage{Name: req.field("name"), Problem: problem, Drafts: drafts})
}

func (req *request) newTask() error {
	name := req.field("name")
	err := wizard.New(req.ctx, req.in, name, req.user.Name)
	if problem := req.fieldProblem(err); problem != "" {
		return req.renderNewTask(http.StatusUnprocessableEntity, problem)
	}
	if err != nil {
		return err
	}
	if err := req.auditTask(name, string(phrase("begin a draft")), name); err != nil {
		return err
	}
	return req.redirect(draftRoot(name)+"/source", "")
}

// discardDraft also removes a draft that cannot be opened.
func (req *request) discardDraft() error {
	name, err := req.enterDraft()
	if err != nil {
		return err
	}
	draft, err := wizard.Open(req.ctx, req.in, name)
	if err == nil && !(draftRequest{request: req, draft: draft}).mayUseDraft() {
		return errOthersDraft
	}
	if err := req.auditTask(name, string(phrase("discard a draft")), name); err != nil {
		return err
	}
	if err := req.in.Store.Drafts().Delete(req.ctx, name); err != nil {
		return err
	}
	to := "/tasks"
	if req.task != nil {
		to = req.link("/setup")
	}
	return req.redirect(to, req.lang.say("The draft is discarded."))
}
