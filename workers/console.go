package workers

import (
	"net/http"

	"go.uber.org/fx"

	"github.com/tidings/tidings/internal/console"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
)

type consoleHandler http.Handler

var consoleModule = fx.Provide(newConsole)

// newConsole spares a process that listens nowhere the console's readings.
func newConsole(lc fx.Lifecycle, s *site.Site, t *Temporal, o Options) consoleHandler {
	if o.Listen == "" && s.Hub != nil && !o.includes(health.Hub) {
		return http.NotFoundHandler()
	}
	c := console.New(s, t)
	lc.Append(fx.StopHook(c.Close))
	return c
}
