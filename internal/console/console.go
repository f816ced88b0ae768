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

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Workflows is what the console needs of Temporal. Each call waits for its workflow's end.
type Workflows interface {
	Replay(ctx context.Context, s *site.Site, batch int64) (hub.Published, error)
	Verify(ctx context.Context, s *site.Site, subscriber string, how writer.VerifyOptions) (writer.Findings, error)
}

// Console serves one site. It is safe for concurrent use.
type Console struct {
	site      *site.Site
	workflows Workflows
	monitor   *monitor
	routes    http.Handler
	verifying verifying

	applying sync.Mutex // one edit at a time touches the databases

	life       context.Context // of what outlasts a request
	end        context.CancelFunc
	background sync.WaitGroup
}

// New returns a console that is already watching the site. The caller closes it.
func New(s *site.Site, workflows Workflows) *Console {
	c := &Console{site: s, workflows: workflows, monitor: newMonitor(s)}
	c.life, c.end = context.WithCancel(context.Background())
	c.routes = http.NewCrossOriginProtection().Handler(c.mux())
	c.background.Go(func() { c.monitor.run(c.life) })
	return c
}

// Close stops watching. Workflows that the console has started go on.
func (c *Console) Close() {
	c.end()
	c.background.Wait()
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	c.routes.ServeHTTP(w, r)
}

// mux states each route's least rights. A handler checks the scope of what it is asked for.
func (c *Console) mux() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /static/", http.FileServerFS(static))
	for _, route := range []struct {
		pattern string
		needs   rights
		handle  func(*visit) error
	}{
		{"GET /sign-in", anyone, (*visit).signInForm},
		{"POST /sign-in", anyone, (*visit).signIn},
		{"GET /language", anyone, (*visit).chooseLanguage},
		{"/", anyone, func(*visit) error { return errNoPage }},
		{"POST /sign-out", viewer, (*visit).signOut},
		{"GET /password", viewer, (*visit).passwordForm},
		{"POST /password", viewer, (*visit).changePassword},

		{"GET /{$}", viewer, (*visit).overview},
		{"GET /subscribers", viewer, (*visit).tree},
		{"GET /subscribers/{name}", viewer, (*visit).subscriberPage},
		{"POST /subscribers/{name}/pause", operator, (*visit).pauseSubscriber},
		{"POST /subscribers/{name}/retry", operator, (*visit).retry},
		{"GET /entities", wholeSite, atHub((*visit).entities)},
		{"POST /entities/{name}/pause", owner, atHub((*visit).pauseEntity)},
		{"GET /errors", viewer, (*visit).errorsPage},

		{"GET /history", viewer, atHub((*visit).history)},
		{"GET /trace", viewer, (*visit).trace},
		{"GET /batches", wholeSite, atHub((*visit).batches)},
		{"POST /batches/{number}/replay", owner, atHub((*visit).replay)},
		{"GET /events", viewer, atHub((*visit).events)},
		{"POST /events/cancel", operator, atHub((*visit).cancelEvent)},
		{"GET /verify", viewer, (*visit).verifications},
		{"GET /verify/{run}", viewer, (*visit).verification},
		{"POST /verify", operator, (*visit).startVerify},

		{"GET /edit", owner, (*visit).editor},
		{"POST /edit", owner, (*visit).edit},
		{"GET /revisions", wholeSite, (*visit).revisions},
		{"GET /revisions/{number}", wholeSite, (*visit).revision},
		{"POST /revisions/{number}", owner, (*visit).restore},
		{"GET /accounts", owner, (*visit).accounts},
		{"POST /accounts", owner, (*visit).changeAccount},
		{"GET /audit", owner, (*visit).auditTrail},
	} {
		mux.Handle(route.pattern, c.handler(route.needs, route.handle))
	}
	return mux
}

// atHub refuses a page in a site without a hub.
func atHub(handle func(*visit) error) func(*visit) error {
	return func(v *visit) error {
		if v.site.Hub == nil {
			return errNoHub
		}
		return handle(v)
	}
}
