package workers

import (
	"context"
	"net/http"

	"go.uber.org/fx"

	"github.com/tidings/tidings/internal/console"
	"github.com/tidings/tidings/internal/site"
)

type consoleHandler http.Handler

var consoleModule = fx.Provide(newConsole)

// newConsole spares a process that listens nowhere the console's readings.
func newConsole(lc fx.Lifecycle, in *site.Installation, t *Temporal, listens listening) (consoleHandler, error) {
	names, err := in.Names(context.Background())
	if err != nil || !bool(listens) || len(names) == 0 {
		return http.NotFoundHandler(), err
	}
	s, err := in.Open(context.Background(), names[0])
	if err != nil {
		return nil, err
	}
	lc.Append(fx.StopHook(s.Close))
	c := console.New(s, t)
	lc.Append(fx.StopHook(c.Close))
	return c, nil
}
