// Package console is the web console: pages rendered on the server that tell whether each subscriber
// has its data and, if not, why, and that let administrators change the site.
package console

import (
	"context"
	"embed"
	"net/http"
	"sync"

	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

//go:embed static
var static embed.FS

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Workflows is what the console needs of Temporal. Each call waits for its workflow's end.
type Workflows interface {
	Replay(ctx context.Context, s *site.Site, batch int64) (hub.Published, error)
	Verify(ctx context.Context, s *site.Site, subscriber string, options writer.VerifyOptions) (writer.Findings, error)
}

// Console serves one site. It is safe for concurrent use.
type Console struct {
	site      *site.Site
	workflows Workflows
	monitor   *monitor
	routes    http.Handler
	verifying verifyTracker

	applying sync.Mutex // one edit at a time touches the databases

	backgroundCtx  context.Context // for work that outlasts a request
	stopBackground context.CancelFunc
	background     sync.WaitGroup
}

// New returns a console that is already watching the site. The caller closes it.
func New(s *site.Site, workflows Workflows) *Console {
	c := &Console{site: s, workflows: workflows, monitor: newMonitor(s)}
	c.backgroundCtx, c.stopBackground = context.WithCancel(context.Background())
	c.routes = http.NewCrossOriginProtection().Handler(c.mux())
	c.background.Go(func() { c.monitor.run(c.backgroundCtx) })
	return c
}

// Close stops watching. Workflows that the console has started go on.
func (c *Console) Close() {
	c.stopBackground()
	c.background.Wait()
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentSecurityPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	c.routes.ServeHTTP(w, r)
}

// mux lists each route with the rights that it needs. The handler itself checks that its object lies in the user's scope.
func (c *Console) mux() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /static/", http.FileServerFS(static))
	for _, route := range []struct {
		pattern string
		needs   rights
		handle  func(*request) error
	}{
		{"GET /sign-in", anyone, (*request).signInForm},
		{"POST /sign-in", anyone, (*request).signIn},
		{"GET /language", anyone, (*request).chooseLanguage},
		{"/", anyone, func(*request) error { return errNoPage }},
		{"POST /sign-out", viewer, (*request).signOut},
		{"GET /password", viewer, (*request).passwordForm},
		{"POST /password", viewer, (*request).changePassword},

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

		{"GET /edit", owner, (*request).editor},
		{"POST /edit", owner, (*request).edit},
		{"GET /revisions", wholeSite, (*request).revisions},
		{"GET /revisions/{number}", wholeSite, (*request).revision},
		{"POST /revisions/{number}", owner, (*request).restore},
		{"GET /accounts", owner, (*request).accounts},
		{"POST /accounts", owner, (*request).changeAccount},
		{"GET /audit", owner, (*request).auditTrail},
	} {
		mux.Handle(route.pattern, c.handler(route.needs, route.handle))
	}
	return mux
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
