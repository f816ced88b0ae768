// Package console is the web console: pages rendered on the server that tell whether each subscriber
// has its data and, if not, why, and that let administrators change the site.
package console

import (
	"context"
	"embed"
	"net/http"
	"sync"

	"github.com/tidings/tidings/internal/apply"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/site"
)

//go:embed static
var static embed.FS

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Workflows is what the console needs of Temporal. Each call waits for its workflow's end.
type Workflows interface {
	Replay(ctx context.Context, s *site.Site, batch int64) (hub.Published, error)
	Verify(ctx context.Context, s *site.Site, subscriber string, how apply.Verifying) (apply.Findings, error)
}

// Console serves one site. It is safe for concurrent use.
type Console struct {
	site      *site.Site
	workflows Workflows
	monitor   *monitor
	routes    http.Handler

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
	} {
		mux.Handle(route.pattern, c.handler(route.needs, route.handle))
	}
	return mux
}
