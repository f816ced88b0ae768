// Package console is the web console: pages rendered on the server that tell whether each subscriber
// has its data and, if not, why, and that let administrators change the tasks.
package console

import (
	"context"
	"embed"
	"net/http"
	"sync"
	"sync/atomic"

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
	Unschedule(ctx context.Context, s *site.Site) error
}

// Console serves the sites of an installation, which it calls tasks. It is safe for concurrent use.
type Console struct {
	in        *site.Installation
	workflows Workflows
	tasks     taskSet
	routes    http.Handler
	uid       atomic.Pointer[string] // the installation's, once it has been read
	typed     handover               // what was typed into a page's forms
	passwords handover               // new ones, on their way to the page that shows them

	backgroundCtx  context.Context // for work that outlasts a request
	stopBackground context.CancelFunc
	background     sync.WaitGroup
}

// New returns a console that is already watching the sites, and follows them as they come and go. The caller closes it.
func New(in *site.Installation, workflows Workflows) *Console {
	c := &Console{in: in, workflows: workflows, tasks: taskSet{in: in, open: map[string]*task{}}}
	c.backgroundCtx, c.stopBackground = context.WithCancel(context.Background())
	c.routes = http.NewCrossOriginProtection().Handler(c.mux())
	c.background.Go(func() { c.tasks.follow(c.backgroundCtx) })
	return c
}

// Close stops watching. Workflows that the console has started go on.
func (c *Console) Close() {
	c.stopBackground()
	c.background.Wait()
	c.tasks.close()
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentSecurityPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	c.routes.ServeHTTP(w, r)
}
