package workers

import (
	"net/http"

	"go.uber.org/fx"
)

type consoleHandler http.Handler

var consoleModule = fx.Provide(func() consoleHandler { return http.NotFoundHandler() })
