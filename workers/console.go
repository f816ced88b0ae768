package workers

import (
	"net/http"

	"go.uber.org/fx"

	"github.com/tidings/tidings/internal/console"
	"github.com/tidings/tidings/internal/site"
)

type consoleHandler http.Handler

var consoleModule = fx.Provide(newConsole)

// newConsole spares a process that listens nowhere the console's readings.
func newConsole(lc fx.Lifecycle, in *site.Installation, t *Temporal, listens listening) consoleHandler {
	if !listens {
		return http.NotFoundHandler()
	}
	c := console.New(in, t)
	lc.Append(fx.StopHook(c.Close))
	return c
}
