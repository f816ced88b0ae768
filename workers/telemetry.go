package workers

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/fx"
)

type metricsHandler http.Handler

var telemetryModule = fx.Provide(func() metricsHandler { return promhttp.Handler() })
