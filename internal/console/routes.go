package console

import (
	"net/http"
	"strings"
)

// route is an address with the rights that it needs. The handler itself checks that its object lies in the user's scope.
type route struct {
	pattern string
	needs   rights
	handle  func(*request) error
}

// installationRoutes belong to no task, so their handlers have no req.site.
func installationRoutes() []route {
	return []route{
		{"GET /sign-in", anyone, (*request).signInForm},
		{"POST /sign-in", anyone, (*request).signIn},
		{"GET /language", anyone, (*request).chooseLanguage},
		{"POST /reopen", anyone, (*request).reopen},
		{"/", anyone, func(*request) error { return errNoPage }},
		{"POST /sign-out", viewer, (*request).signOut},
		{"GET /password", viewer, (*request).passwordForm},
		{"POST /password", viewer, (*request).changePassword},

		{"GET /tasks", viewer, (*request).taskList},
		{"GET /accounts", superuser, (*request).accounts},
		{"POST /accounts", superuser, (*request).changeAccount},
		{"GET /audit", superuser, (*request).auditTrail},
	}
}

// taskRoutes are served below /tasks/NAME. Without that prefix they mean the only task that the account sees.
func taskRoutes() []route {
	return []route{
		{"GET /{$}", viewer, (*request).overview},
		{"GET /subscribers", viewer, (*request).tree},
		{"GET /subscribers/{name}", viewer, (*request).subscriberPage},
		{"POST /subscribers/{name}/pause", operator, (*request).pauseSubscriber},
		{"POST /subscribers/{name}/retry", operator, (*request).retry},
		{"GET /entities", wholeSite, requireHub((*request).entities)},
		{"POST /entities/{name}/pause", owner, requireHub((*request).pauseEntity)},
		{"GET /errors", viewer, (*request).errorsPage},

		{"GET /history", viewer, requireHub((*request).history)},
		{"GET /trace", viewer, (*request).trace},
		{"GET /batches", wholeSite, requireHub((*request).batches)},
		{"POST /batches/{number}/replay", owner, requireHub((*request).replay)},
		{"GET /events", viewer, requireHub((*request).events)},
		{"POST /events/cancel", operator, requireHub((*request).cancelEvent)},
		{"GET /verify", viewer, (*request).verifications},
		{"GET /verify/{run}", viewer, (*request).verification},
		{"POST /verify", operator, (*request).startVerify},

		{"GET /setup", owner, (*request).setup},
		{"POST /remove", superuser, (*request).removeTask},
		{"GET /edit", owner, (*request).editor},
		{"POST /edit", owner, (*request).edit},
		{"GET /subscribers/{name}/rules", owner, mappingPage(mapper.rules)},
		{"GET /subscribers/{name}/rules/{index}", owner, mappingPage(mapper.grid)},
		{"POST /subscribers/{name}/rules/{index}", owner, mappingPage(mapper.grid)},
		{"POST /subscribers/{name}/sheet", owner, mappingPage(mapper.sheet)},
		{"GET /revisions", wholeSite, (*request).revisions},
		{"GET /revisions/{number}", wholeSite, (*request).revision},
		{"POST /revisions/{number}", owner, (*request).restore},
	}
}

func (c *Console) mux() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /static/", http.FileServerFS(static))
	for _, r := range append(installationRoutes(), draftRoutes()...) {
		mux.Handle(r.pattern, c.handler(r.needs, r.handle))
	}
	for _, r := range taskRoutes() {
		handler := c.handler(viewer, inTask(r))
		mux.Handle(r.pattern, handler)
		mux.Handle(strings.Replace(r.pattern, " /", " /tasks/{task}/", 1), handler)
	}
	return mux
}

// inTask wraps a route's handler so that it runs in the task that the address names.
func inTask(r route) func(*request) error {
	return func(req *request) error {
		name := req.r.PathValue("task")
		if name == "" && len(req.visible) != 1 {
			return req.withoutTask(r)
		}
		if name == "" {
			name = req.visible[0].Name
		}
		if err := req.enter(name); err != nil {
			return err
		}
		if !req.may(r.needs) {
			return errForbidden
		}
		return r.handle(req)
	}
}

// withoutTask answers an address that names no task, when the account sees several or none.
func (req *request) withoutTask(r route) error {
	switch {
	case !req.may(r.needs):
		return errForbidden
	case req.r.Method == http.MethodPost:
		return newUserError(http.StatusConflict, phrase("Nothing was done, because the address names no task. Choose one, and try again."))
	case req.r.URL.Path == "/":
		return req.taskList()
	}
	return req.redirect("/tasks", "")
}

// requireHub wraps a handler so that it answers errNoHub in a site without a hub.
func requireHub(handle func(*request) error) func(*request) error {
	return func(req *request) error {
		if req.site.Hub == nil {
			return errNoHub
		}
		return handle(req)
	}
}
